// The complementary error function, which GELU needs and JavaScript's `Math` lacks.

/**
 * Sums the power series of exp(x²) erf(x), whose terms all have the same sign.
 * @param {number} x
 */
export function erfc(x) {
  if (Math.abs(x) > 6) return 1 - Math.sign(x); // erf is ±1 to within rounding.
  let term = x;
  let total = x;
  for (let n = 1; Math.abs(term) > 1e-17 * Math.abs(total); n++) {
    term *= (2 * x * x) / (2 * n + 1);
    total += term;
  }
  return 1 - (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * total;
}
