"""The methods, and the table of their names."""

import collections
import pkgutil

from tagjax.errors import check_choice
from tagjax.methods.baselines import (
    dlc,
    folksonomy,
    jec,
    lr,
    mbrm,
    most_frequent,
    sug,
    tagprop,
    tagvote,
    tmc,
    two_pass_knn,
    vote_plus,
)
from tagjax.methods.blend import method as blend
from tagjax.methods.contract import Method
from tagjax.methods.lsr import variants as lsr


class _Table(collections.UserDict):
    """A method that needs Flax, which is slow to import, is listed by where it is defined."""

    def __getitem__(self, name: str) -> Method:
        entry = self.data[name]
        return pkgutil.resolve_name(f"{__name__}.{entry}") if isinstance(entry, str) else entry


METHODS = _Table(
    {
        "blend": blend.METHOD,
        "lsr": lsr.LSR,
        "lsr_img": lsr.LSR_IMG,
        "lsr_img_feat": lsr.LSR_IMG_FEAT,
        "lsr_img_tvec": lsr.LSR_IMG_TVEC,
        "lsr_tag": lsr.LSR_TAG,
        "pi_lsr": lsr.PI_LSR,
        "ria": "ria.training:METHOD",
        "jec": jec.METHOD,
        "tagprop": tagprop.METHOD,
        "2pknn": two_pass_knn.METHOD,
        "mbrm": mbrm.METHOD,
        "vote_plus": vote_plus.METHOD,
        "folksonomy": folksonomy.METHOD,
        "lr": lr.METHOD,
        "sug": sug.METHOD,
        "tmc": tmc.METHOD,
        "dlc": dlc.METHOD,
        "tagvote": tagvote.METHOD,
        "linear": "baselines.linear:METHOD",
        "most_frequent": most_frequent.METHOD,
    }
)


def find(name: str) -> Method:
    """The method called `name`; an `InputError` lists the names if there is none."""
    check_choice("method", name, METHODS)
    return METHODS[name]
