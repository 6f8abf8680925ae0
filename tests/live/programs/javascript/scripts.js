// Scripts that differ and have one name, one that is soon done, and one of a single long line.
const vm = require('vm');
const { Worker, isMainThread, workerData } = require('worker_threads');

const BODY = '() { let sum = 0; for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) | 0; return sum; }';

function run(work, microseconds = 600_000) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < microseconds) work();
}

function compile(source) {
  return vm.runInThisContext(source, { filename: 'made.js' });
}

function worker(line) {
  if (line < 6) new Worker(__filename, { workerData: line }).on('exit', () => worker(line + 1));
}

if (!isMainThread) {
  run(compile(`${'\n'.repeat(workerData - 1)}(function at${workerData}${BODY})`));
} else if (process.argv[2] === 'workers') {
  worker(2);
} else if (process.argv[2] === 'brief') {
  run(compile(`\n(function brief${BODY})`), 150_000);
} else {
  const functions = ['e', 'e', ' '].map((name) => `function ${name}${BODY},`.padEnd(1000));
  compile(`${'['.padEnd(1000)}${functions.join('')}]`).forEach((work) => run(work));
}
