// A service that builds, sorts, searches and serialises a catalogue. It prints its port.
const http = require('http');

/** @returns {string} */
function catalogue() {
  const rows = Array.from({ length: 6000 }, (_, id) => ({ id, name: `item ${(id * 7919) % 5003}` }));
  rows.sort((first, second) => (first.name < second.name ? -1 : 1));
  return JSON.stringify(rows.filter((row) => /\d*[13]$/.test(row.name)));
}

/**
 * In time V8 inlines `catalogue` here, so the benchmark looks for a word that both names have.
 * @param {http.IncomingMessage} _request
 * @param {http.ServerResponse} response
 */
function catalogueHandler(_request, response) {
  response.end(catalogue());
}

const server = http.createServer(catalogueHandler);
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
