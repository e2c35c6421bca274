// Runs a WASM Stockfish that has no file system as a UCI engine, with another net in place of its own.
//
//   node embedded-net-engine.js ENGINE.js NET ADDRESS SIZE description|bias
//
// The net must fill SIZE exactly. The last argument says what to lengthen: Stockfish 18 limits the
// description, but accepts a LEB128 value with any number of redundant bytes.

const fs = require("fs");
const path = require("path");
const readline = require("readline");

const [engine, netPath, address, size, padded] = process.argv.slice(2);

// Inserts bytes at an offset, and raises the length field that covers them.
function insert(net, offset, bytes, lengthField) {
  net.writeUInt32LE(net.readUInt32LE(lengthField) + bytes.length, lengthField);
  return Buffer.concat([net.subarray(0, offset), bytes, net.subarray(offset)]);
}

function lengthen(net, extra) {
  if (extra < 0) throw new Error(`the net is ${-extra} bytes larger than this engine's embedded net`);
  if (extra === 0) return net;
  if (padded === "description") return insert(net, 12, Buffer.alloc(extra, " "), 8);

  const lengthField = 12 + net.readUInt32LE(8) + 4 + "COMPRESSED_LEB128".length;
  const start = lengthField + 4;
  const bias = net.subarray(start, start + net.readUInt32LE(lengthField));
  const last = bias.findIndex(byte => byte < 0x40);
  if (last < 0) throw new Error("every bias is negative");
  bias[last] |= 0x80;
  return insert(net, start + last + 1, Buffer.alloc(extra, 0x80).fill(0, extra - 1), lengthField);
}

// The code is ENGINE.wasm, or ENGINE-part-N.wasm.
function readWasm() {
  const { dir, name } = path.parse(engine);
  const isPart = file => file.replace(/(-part-\d)?\.wasm$/, "") === name;
  const parts = fs.readdirSync(dir).filter(isPart).sort();
  return Buffer.concat(parts.map(part => fs.readFileSync(path.join(dir, part))));
}

const original = fs.readFileSync(netPath);
const net = lengthen(original, Number(size) - original.length);
const options = {
  listener: line => console.log(line),
  instantiateWasm(imports, ready) {
    const module = new WebAssembly.Module(readWasm());
    const instance = new WebAssembly.Instance(module, imports);
    const memory = Object.values(instance.exports).find(e => e instanceof WebAssembly.Memory);
    net.copy(Buffer.from(memory.buffer), Number(address));
    ready(instance, module);
    return instance.exports;
  },
};

require(engine)()(options).then(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    if (line === "quit") break;
    options.ccall("command", null, ["string"], [line]);
  }
  process.exit(0);
});
