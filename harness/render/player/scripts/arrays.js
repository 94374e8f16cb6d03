// Reads the page's data, and unpacks the arrays that payload.py packed.

const ARRAY_TYPES = {
  u1: Uint8Array, i1: Int8Array, u2: Uint16Array, i2: Int16Array,
  i4: Int32Array, f8: Float64Array, u8: BigUint64Array,
};

async function readData() {
  const { textContent, dataset } = byId("data"), bytes = await inflate(textContent);
  const json = new TextDecoder().decode(bytes.subarray(Number(dataset.jsonOffset)));
  return JSON.parse(json, (_, value) => (value?.packed ? unpack(bytes, value) : value));
}

async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function unpack(bytes, { packed, offset, count, delta }) {
  const array = new ARRAY_TYPES[packed](count);
  const target = new Uint8Array(array.buffer);
  const width = array.BYTES_PER_ELEMENT;
  for (let byte = 0; byte < width; byte++) {
    const start = offset + byte * count;
    for (let at = 0; at < count; at++) target[at * width + byte] = bytes[start + at];
  }
  if (delta) for (let at = 1; at < count; at++) array[at] += array[at - 1];
  return array;
}

/** How many of the rising values are at most `limit`. */
function countUpTo(values, limit) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
