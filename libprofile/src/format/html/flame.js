// The flame graph, growing downwards. Only boxes wide enough to see are expanded and drawn.

/** @typedef {{box: Box, x: number, width: number, depth: number}} Placed */

class Flame {
  static ROW = 18;
  static NARROWEST = 0.6;
  /** Browsers refuse much taller canvases. Zooming in reaches what lies deeper. */
  static MAX_ROWS = 400;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Data} data
   * @param {(box: Box) => void} onPoint
   * @param {() => void} onZoom
   */
  constructor(canvas, data, onPoint, onZoom) {
    this.canvas = canvas;
    this.data = data;
    this.onPoint = onPoint;
    this.onZoom = onZoom;
    this.root = this.zoomed = this.current = makeBox(-1, 0, null, () => []);
    /** @type {boolean[] | null} */
    this.matches = null;
    /** @type {Placed[]} */
    this.placed = [];

    canvas.addEventListener("pointermove", (event) => onPoint(this.boxAt(event) ?? this.current));
    canvas.addEventListener("pointerleave", () => onPoint(this.current));
    canvas.addEventListener("click", (event) => this.zoom(this.boxAt(event) ?? this.zoomed));
    canvas.addEventListener("keydown", (event) => this.press(event));
    canvas.addEventListener("focus", () => this.draw());
    canvas.addEventListener("blur", () => this.draw());
  }

  /**
   * Shows another tree, zoomed to the same frames as far as it has them.
   * @param {Box} root
   * @param {boolean} keepZoom
   */
  show(root, keepZoom) {
    let box = root;
    for (const { frame } of keepZoom ? Flame.pathTo(this.zoomed).slice(1) : []) {
      const child = box.children().find((other) => other.frame === frame);
      if (!child) break;
      box = child;
    }
    this.root = root;
    this.zoom(box);
  }

  /** @param {Box} box */
  static pathTo(box) {
    const path = [box];
    while (path[0].parent) path.unshift(path[0].parent);
    return path;
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    this.moveTo(box);
    this.onZoom();
  }

  /** @param {Box} box */
  moveTo(box) {
    this.current = box;
    this.draw();
    this.onPoint(box);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = Math.floor(offsetY / Flame.ROW);
    return this.placed.find(({ x, width, depth }) => depth === row && offsetX >= x && offsetX < x + width)?.box;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const here = this.placed.find(({ box }) => box === this.current) ?? this.placed[0];
    const row = this.placed.filter(({ depth }) => depth === here.depth).sort((a, b) => a.x - b.x);
    const target = {
      ArrowUp: this.placed.find(({ box }) => box === here.box.parent),
      ArrowDown: this.placed.find(({ box }) => box === here.box.children()[0]),
      ArrowLeft: row[row.indexOf(here) - 1],
      ArrowRight: row[row.indexOf(here) + 1],
    }[event.key];
    if (event.key === "Enter") this.zoom(this.current);
    if (event.key === "Escape") this.zoom(this.root);
    if (event.key.startsWith("Arrow")) event.preventDefault();
    if (!target) return;
    this.moveTo(target.box);
    const view = /** @type {HTMLElement} */ (this.canvas.parentElement);
    const top = target.depth * Flame.ROW;
    view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + 2 * Flame.ROW - view.clientHeight));
  }

  /** @param {number} width */
  layOut(width) {
    const path = Flame.pathTo(this.zoomed).slice(-Flame.MAX_ROWS / 2);
    const placed = path.map((box, depth) => ({ box, x: 0, width, depth }));
    const scale = width / this.zoomed.value;
    for (let next = placed.length - 1; placed[next]?.depth < Flame.MAX_ROWS; next++) {
      let { box, x, depth } = placed[next];
      for (const child of box.children()) {
        if (child.value * scale < Flame.NARROWEST) break;
        placed.push({ box: child, x, width: child.value * scale, depth: depth + 1 });
        x += child.value * scale;
      }
    }
    return placed;
  }

  /**
   * Warm for programs and cool for the kernel; the hue follows the image.
   * @param {number} frame
   * @param {{label: string, match: string, shade: number}} colours
   */
  colour(frame, { label, match, shade }) {
    if (this.matches?.[frame]) return match;
    const [, image, kind] = this.data.frames[frame] ?? ["", 0, "label"];
    if (kind === "label") return label;
    const hue = (kind === "kernel" ? 175 : 8) + ((image * 17) % 45);
    const saturation = this.matches ? 18 : kind === "kernel" ? 50 : 78;
    return `hsl(${hue} ${saturation}% ${shade + ((frame * 7) % 10)}%)`;
  }

  /** @param {Box} box */
  nameOf(box) {
    return box.frame < 0 ? "all" : this.data.frames[box.frame][0];
  }

  draw() {
    this.placed = this.layOut(this.canvas.clientWidth);
    const rows = this.placed[this.placed.length - 1].depth + 1;
    this.canvas.style.height = `${rows * Flame.ROW}px`;
    const { pen, theme } = beginDrawing(this.canvas);
    const colours = { label: theme("label"), match: theme("match"), shade: Number(theme("shade")) };
    const ink = theme("ink");
    pen.font = "12px ui-monospace, monospace";
    const letter = pen.measureText("m").width;
    for (const { box, x, width, depth } of this.placed) {
      const y = depth * Flame.ROW;
      pen.fillStyle = this.colour(box.frame, colours);
      pen.fillRect(x, y, width > 2 ? width - 1 : width, Flame.ROW - 1);
      const [name, room] = [this.nameOf(box), Math.floor((width - 8) / letter)];
      if (room >= Math.min(3, name.length)) {
        pen.fillStyle = ink;
        pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y + Flame.ROW / 2, width - 8);
      }
      if (box === this.current && document.activeElement === this.canvas) {
        pen.strokeStyle = ink;
        pen.strokeRect(x + 0.5, y + 0.5, Math.max(1, width - 2), Flame.ROW - 2);
      }
    }
  }
}
