// Runs Perfetto's wasm trace processor under node, offline. Pipes RPC bytes: stdin -> engine -> stdout.
// usage: node engine.js FOLDER   (it holds engine_bundle.js; query.py starts this)
const fs = require('fs');
const path = require('path');

const folder = process.argv[2];
const request = fs.readFileSync(0);
// Standard output carries only replies.
console.log = console.error;

/** Serves the .wasm, from the folder only. */
class LocalRequest {
  name = '';

  /** @param {string} _method @param {string} url */
  open(_method, url) {
    this.name = path.basename(url);
  }

  send() {
    this.response = fs.readFileSync(path.join(folder, this.name));
  }
}

// The bundle expects to be a browser's worker.
/** @type {any} */
const worker = globalThis;
worker.self = worker;
worker.WorkerGlobalScope = function () {};
worker.importScripts = () => {};
worker.location = { href: 'local/engine_bundle.js' };
worker.fetch = () => { throw new Error('offline'); };
worker.XMLHttpRequest = LocalRequest;
// The parameters hide node's globals from it.
new Function('process', 'require', fs.readFileSync(path.join(folder, 'engine_bundle.js'), 'utf8'))();

/** @type {Buffer[]} */
const replies = [];
/** @type {any} */
const port = { postMessage: (/** @type {Uint8Array} */ bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });
setTimeout(() => {
  port.onmessage({ data: new Uint8Array(request) });
  process.stdout.write(Buffer.concat(replies));
}, 0);
