// The samples, and the sums over them. Nothing here touches the page.

/**
 * What opreport embeds. Stacks are a tree in which a node follows its parent.
 * @typedef {object} Data
 * @property {[name: string, image: number, kind: "label" | "user" | "kernel"][]} frames
 * @property {string[]} images
 * @property {number[]} parents -1 for a root
 * @property {number[]} nodeFrames
 * @property {number[][]} samples for each event: node, tick, value, node, ...
 * @property {Scale[]} scales for each event
 * @property {{unnamed: number, truncated: number}} percents of the selection, by weight
 * @property {{recorded: number[], labels: string[], covers: string[]}} timeline with the nanoseconds recorded in each step
 * @property {string} selection
 * @property {any} about the fields of `opreport --format=json`
 */

/**
 * Shares follow values, which are summed periods where those vary. Times `factor`, a value is in `unit`.
 * @typedef {{factor: number, unit: "samples" | "events" | "ns" | "seconds", load: "CPUs" | "threads"}} Scale
 */

/** @typedef {[first: number, end: number]} Ticks */
/** @typedef {{name: string, image?: string, self: number, total: number}} Sum */

/**
 * A frame of the flame graph. Its children are worked out when first asked for.
 * @typedef {object} Box
 * @property {number} frame -1 for the root
 * @property {number} value
 * @property {Box | null} parent
 * @property {() => Box[]} children the heaviest first
 */

class Model {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    const size = data.parents.length;
    // Shifted by one, so that the roots are the children of -1.
    this.firstChild = new Int32Array(size + 1).fill(-1);
    this.nextSibling = new Int32Array(size);
    data.parents.forEach((parent, node) => {
      this.nextSibling[node] = this.firstChild[parent + 1];
      this.firstChild[parent + 1] = node;
    });
    this.opensFrame = this.outermost((frame) => frame, data.frames.length);
    this.opensImage = this.outermost((frame) => data.frames[frame][1], data.images.length);
    this.own = new Float64Array(size);
    this.totals = new Float64Array(size);
    this.total = 0;
    this.scale = data.scales[0];
    /** The nanoseconds recorded in the selected range. */
    this.elapsed = 0;
  }

  /**
   * Marks the nodes with no ancestor of the same key, by which recursion is counted once.
   * @param {(frame: number) => number} keyOf
   * @param {number} keys
   */
  outermost(keyOf, keys) {
    const marks = new Uint8Array(this.data.parents.length);
    const open = new Int32Array(keys);
    const pending = this.childrenOf(-1);
    for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
      if (node < 0) {
        open[~node]--;
        continue;
      }
      const key = keyOf(this.data.nodeFrames[node]);
      marks[node] = open[key]++ === 0 ? 1 : 0;
      pending.push(~key);
      for (const child of this.childrenOf(node)) pending.push(child);
    }
    return marks;
  }

  /** @param {number} node */
  childrenOf(node) {
    const children = [];
    for (let child = this.firstChild[node + 1]; child >= 0; child = this.nextSibling[child]) {
      children.push(child);
    }
    return children;
  }

  /** @param {number} event */
  histogram(event) {
    const counts = this.data.timeline.recorded.map(() => 0);
    const samples = this.data.samples[event];
    for (let at = 0; at < samples.length; at += 3) counts[samples[at + 1]] += samples[at + 2];
    return counts;
  }

  /**
   * Sums an event's samples in a range of time, for all the methods below.
   * @param {number} event
   * @param {Ticks} ticks
   */
  select(event, [first, end]) {
    const { parents, samples: { [event]: samples } } = this.data;
    this.scale = this.data.scales[event];
    this.elapsed = this.data.timeline.recorded.slice(first, end).reduce((a, b) => a + b, 0);
    this.own.fill(0);
    for (let at = 0; at < samples.length; at += 3) {
      if (samples[at + 1] >= first && samples[at + 1] < end) this.own[samples[at]] += samples[at + 2];
    }
    this.totals.set(this.own);
    this.total = 0;
    for (let node = parents.length - 1; node >= 0; node--) {
      if (parents[node] < 0) this.total += this.totals[node];
      else this.totals[parents[node]] += this.totals[node];
    }
  }

  /**
   * A value of the selected event, as a number in its unit.
   * @param {number} value
   */
  figure(value) {
    const { factor, unit } = this.scale;
    return unit === "seconds" ? (value * factor).toFixed(4) : grouped(Math.round(value * factor));
  }

  /**
   * The same in words.
   * @param {number} value
   * @param {number} elapsed the nanoseconds in which it came about
   */
  phrase(value, elapsed = this.elapsed) {
    const { factor, unit, load } = this.scale;
    const cpus = unit === "seconds" && elapsed > 0 ? `, ${((value * factor * 1e9) / elapsed).toFixed(4)} ${load}` : "";
    return `${this.figure(value)} ${unit}${cpus}`;
  }

  /**
   * @param {Sum[]} sums
   * @param {(frame: number) => number} keyOf
   * @param {Uint8Array} opens
   */
  tally(sums, keyOf, opens) {
    const { frames, nodeFrames } = this.data;
    nodeFrames.forEach((frame, node) => {
      if (this.totals[node] === 0 || frames[frame][2] === "label") return;
      const sum = sums[keyOf(frame)];
      sum.self += this.own[node];
      sum.total += opens[node] * this.totals[node];
    });
    return sums.filter((sum) => sum.total > 0);
  }

  functions() {
    const { frames, images } = this.data;
    const sums = frames.map(([name, image]) => ({ name, image: images[image], self: 0, total: 0 }));
    return this.tally(sums, (frame) => frame, this.opensFrame);
  }

  binaries() {
    const sums = this.data.images.map((name) => ({ name, self: 0, total: 0 }));
    return this.tally(sums, (frame) => this.data.frames[frame][1], this.opensImage);
  }

  /**
   * The samples whose stack holds any of the frames.
   * @param {boolean[]} matches for each frame
   */
  samplesWith(matches) {
    const { parents, nodeFrames } = this.data;
    const within = new Uint8Array(parents.length);
    let count = 0;
    parents.forEach((parent, node) => {
      within[node] = matches[nodeFrames[node]] || (parent >= 0 && within[parent]) ? 1 : 0;
      count += within[node] * this.own[node];
    });
    return count;
  }

  /** The tree from the outermost callers to what they call. */
  topDown() {
    /** @type {(node: number, parent: Box | null) => Box} */
    const boxOf = (node, parent) =>
      makeBox(this.data.nodeFrames[node] ?? -1, this.totals[node] ?? this.total, parent, (box) =>
        this.childrenOf(node).filter((child) => this.totals[child] > 0).map((child) => boxOf(child, box)));
    return boxOf(-1, null);
  }

  /** The tree from where the samples fell to the callers. */
  inverted() {
    const { parents, nodeFrames } = this.data;
    /** @type {(members: [node: number, count: number][], parent: Box) => Box[]} */
    const group = (members, parent) => {
      /** @type {Map<number, {value: number, callers: [number, number][]}>} */
      const groups = new Map();
      for (const [node, count] of members) {
        const found = groups.get(nodeFrames[node]) ?? { value: 0, callers: [] };
        groups.set(nodeFrames[node], found);
        found.value += count;
        if (parents[node] >= 0) found.callers.push([parents[node], count]);
      }
      return Array.from(groups, ([frame, { value, callers }]) =>
        makeBox(frame, value, parent, (box) => group(callers, box)));
    };
    /** @type {[number, number][]} */
    const leaves = [];
    this.own.forEach((count, node) => count > 0 && leaves.push([node, count]));
    return makeBox(-1, this.total, null, (box) => group(leaves, box));
  }
}

/** @type {(frame: number, value: number, parent: Box | null, expand: (box: Box) => Box[]) => Box} */
function makeBox(frame, value, parent, expand) {
  /** @type {Box[] | undefined} */
  let children;
  /** @type {Box} */
  const box = {
    frame,
    value,
    parent,
    children: () => (children ??= expand(box).sort((a, b) => b.value - a.value || a.frame - b.frame)),
  };
  return box;
}

/** @type {(part: number, whole: number) => string} */
const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @type {(count: number) => string} */
const grouped = (count) => count.toLocaleString("en-US");
