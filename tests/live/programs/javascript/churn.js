// Compiles, runs and collects one closure after another. Each names its thread after itself.
const fs = require('fs');
const v8 = require('v8');
const vm = require('vm');

v8.setFlagsFromString('--expose-gc');
const collect = vm.runInNewContext('gc');
const comm = fs.openSync('/proc/thread-self/comm', 'w');
const mark = (name) => fs.writeSync(comm, name);
const SOURCE = `(mark) => function NAME() {
  mark('NAME');
  let kept = [];
  for (let i = 0; i < 60000; i++) kept[i % 64] = () => i;
  mark('between');
}`;

for (let number = 0; process.cpuUsage().user < process.argv[2] * 1e6; number++) {
  const name = `f${String(number).padStart(7, '0')}`;
  vm.runInThisContext(SOURCE.replaceAll('NAME', name), `${name}.js`)(mark)();
  if (number % 8 === 0) collect();
}
