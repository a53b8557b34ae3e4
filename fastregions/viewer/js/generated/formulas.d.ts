// The types of formulas.js, which `viewer/js_modules.py` writes from the tables in
// `policy/activations.py` and `policy/head_kinds.py`.

import type { Numbers } from "../support/numbers.js";

/** Each parameter holds one value for the whole layer, or one for each unit. */
type ActivationFormula = (z: number, parameters: Numbers[], unit: number) => number;
/** `outputs` holds the network's outputs for one action. */
type HeadFormula = (outputs: number[]) => number;

/** A piecewise-linear activation has no `slope`: its hinges give that. */
export const ACTIVATIONS: Record<string, { value: ActivationFormula; slope: ActivationFormula | null }>;
export const HEADS: Record<string, { formula: HeadFormula; slope: HeadFormula | null }>;
