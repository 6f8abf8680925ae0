// A site with one slow function. It prints its port.
const http = require('http');

function planted() {
  let total = 1;
  for (let number = 1; number < 1_000_000; number++) total = (total + (total % number) + 1) | 0;
  return total;
}

const server = http.createServer((request, response) => response.end(String(planted())));
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
