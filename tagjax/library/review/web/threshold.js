// The confidence from which suggestions are accepted together. The browser remembers it for each library.
import { withStorage } from "./connection.js";
import { library, set, state } from "./state.js";

const KEY = `tagjax threshold v1 ${library.key}`, STEP = 5;

export const rememberedThreshold = () => Number(withStorage(() => localStorage[KEY]) ?? state.threshold);

/** @param {number} percent */
export function setThreshold(percent) {
  set({ threshold: Math.max(0, Math.min(100 - STEP, percent)) });
  withStorage(() => localStorage.setItem(KEY, String(state.threshold)));
}

const raise = () => setThreshold(state.threshold + STEP);
export const THRESHOLD_KEYS = { "-": () => setThreshold(state.threshold - STEP), "+": raise, "=": raise };
