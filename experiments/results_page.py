DOCS = None


def write(a, b):
    pass
