// Joins the controls to the model and the views.

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);

/** @param {Data} data */
function describe({ about, percents, selection, timeline }) {
  /** @type {{name: string, kernel: string, architecture: string, cpu: string, cpus: number}[]} */
  const hosts = about.hosts;
  const names = [...new Set(hosts.map((host) => host.name))].join(", ");
  document.title = byId("title").textContent = `Profile of ${selection ? `${selection} on ` : ""}${names}`;
  byId("covers").textContent = timeline.covers[0];
  const machines = hosts.map((host) => `${host.name}: Linux ${host.kernel}, ${host.architecture}, ${host.cpus} × ${host.cpu}`);
  byId("machine").textContent = [...machines, "made by oprofile-rs"].join(" · ");

  const { samples, taken, lost, truncated } = about.completeness;
  /** @type {(name: string, text: string, isDoubtful: boolean) => HTMLElement} */
  const figure = (name, text, isDoubtful) => make("div", "", make("dt", "", name), make("dd", isDoubtful ? "doubtful" : "", text));
  /** @type {(name: string, part: number, whole: number) => HTMLElement} */
  const share = (name, part, whole) => figure(name, percent(part, whole), part > whole / 20);
  byId("figures").append(
    figure("Samples", grouped(samples), false),
    share("Lost", lost, taken),
    share("Unnamed", percents.unnamed, 100),
    truncated === null ? figure("Stacks", "not recorded", false) : share("Stacks cut short", percents.truncated, 100),
    figure("Gaps", String(about.gaps.length), about.gaps.length > 0),
  );
  const notes = [...timeline.covers.slice(1), ...about.notes];
  byId("notes").hidden = notes.length === 0;
  byId("notes").firstChild.textContent = `${notes.length} ${notes.length === 1 ? "note" : "notes"} on completeness`;
  byId("notes").lastChild.append(...notes.map((note) => make("li", "", note)));

  data.samples.forEach((list, event) => list.length > 0 && byId("event").add(new Option(about.events[event].name, String(event))));
}

/** @type {Data} */
const data = JSON.parse(byId("data").textContent);
const model = new Model(data);
const lowerNames = data.frames.map(([name]) => name.toLowerCase());
const functions = new SumTable(byId("functions"), model, { name: "Function", image: "Binary", self: "Self", total: "Total" });
const binaries = new SumTable(byId("binaries"), model, { name: "Binary", self: "Self", total: "Total" });
const timeline = new Timeline(byId("timeline"), model, showRange);
const flame = new Flame(byId("flame"), data, showFrame, () => (byId("unzoom").disabled = flame.zoomed === flame.root));

/** @param {Box} box */
function showFrame(box) {
  const image = data.images[data.frames[box.frame]?.[1]];
  const where = image ? ` in ${image}` : "";
  byId("frame").textContent = `${model.phrase(box.value)}, ${percent(box.value, model.total)}: ${flame.nameOf(box)}${where}`;
}

function showEvent() {
  timeline.counts = model.histogram(Number(byId("event").value));
  showRange();
}

function showRange() {
  const [first, end] = timeline.ticks;
  const { labels } = data.timeline;
  model.select(Number(byId("event").value), [first, end]);
  const range = timeline.isWhole ? "; drag to choose a range" : ` from ${labels[first]} to ${labels[end]}`;
  byId("range").textContent = `${model.phrase(model.total)}${range}`;
  byId("whole-range").disabled = timeline.isWhole;
  timeline.draw();
  binaries.show(model.binaries());
  showMatches();
  showTree(true);
}

/** @param {boolean} keepZoom */
function showTree(keepZoom) {
  flame.show(byId("invert").checked ? model.inverted() : model.topDown(), keepZoom);
}

function showMatches() {
  const wanted = byId("search").value.toLowerCase();
  flame.matches = wanted ? lowerNames.map((name) => name.includes(wanted)) : null;
  const count = flame.matches && model.samplesWith(flame.matches);
  byId("matched").textContent = count === null ? "" : `${model.phrase(count)} match, ${percent(count, model.total)}`;
  functions.show(model.functions().filter(({ name }) => name.toLowerCase().includes(wanted)));
}

function redraw() {
  timeline.draw();
  flame.draw();
}

const theme = document.documentElement.dataset;
theme.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
byId("theme").addEventListener("click", () => {
  theme.theme = theme.theme === "dark" ? "light" : "dark";
  redraw();
});
byId("event").addEventListener("change", showEvent);
byId("whole-range").addEventListener("click", () => timeline.clear());
byId("invert").addEventListener("change", () => showTree(false));
byId("unzoom").addEventListener("click", () => flame.zoom(flame.root));
byId("search").addEventListener("input", () => {
  showMatches();
  flame.draw();
});
addEventListener("resize", redraw);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
describe(data);
showEvent();
