// Reading the arrays that `packed` in `viewer/page_data.py` writes: raw bytes, deflated, in base64.

/** The typed array for each NumPy dtype. */
const ARRAY_TYPES = { u1: Uint8Array, "<u4": Uint32Array, "<f4": Float32Array, "<f8": Float64Array };

/** @typedef {{ dtype: keyof typeof ARRAY_TYPES, base64: string }} PackedArray */

/** @param {PackedArray} packed */
async function inflate({ dtype, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[dtype](await new Response(stream).arrayBuffer());
}

/**
 * Copies JSON data, with each packed array in it replaced by a typed array.
 * @param {unknown} value
 * @returns {Promise<unknown>}
 */
export async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if ("base64" in value) return inflate(/** @type {PackedArray} */ (value));
  const entries = Object.entries(value).map(async ([key, item]) => [key, await unpack(item)]);
  return Object.fromEntries(await Promise.all(entries));
}
