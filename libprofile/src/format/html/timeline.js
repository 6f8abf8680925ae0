// A bar for each step of time, on which a range is chosen.

/**
 * Sizes a canvas for the screen's pixels, and gives its context and the theme's colours.
 * @param {HTMLCanvasElement} canvas
 */
function beginDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  const style = getComputedStyle(canvas);
  return { pen, width, height, theme: (/** @type {string} */ name) => style.getPropertyValue(`--${name}`) };
}

class Timeline {
  static AXIS_HEIGHT = 18;
  static LABEL_WIDTH = 150;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Model} model
   * @param {() => void} onChange
   */
  constructor(canvas, model, onChange) {
    const steps = model.data.timeline;
    this.canvas = canvas;
    this.model = model;
    this.steps = steps;
    this.onChange = onChange;
    this.length = steps.recorded.length;
    /** @type {number[]} */
    this.counts = [];
    // The two ends of the range, both inside it. The second is the one that moves.
    this.anchor = 0;
    this.cursor = this.length - 1;

    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.choose(this.tickAt(event), this.tickAt(event));
    });
    canvas.addEventListener("pointermove", (event) => {
      const tick = this.tickAt(event);
      canvas.title = `${steps.labels[tick]}: ${steps.recorded[tick] ? model.phrase(this.counts[tick], steps.recorded[tick]) : "not recorded"}`;
      if (canvas.hasPointerCapture(event.pointerId)) this.choose(this.anchor, tick);
    });
    canvas.addEventListener("dblclick", () => this.clear());
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  /** @returns {Ticks} */
  get ticks() {
    return [Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor) + 1];
  }

  get isWhole() {
    return Math.abs(this.anchor - this.cursor) === this.length - 1;
  }

  clear() {
    this.choose(0, this.length - 1);
  }

  /** @type {(anchor: number, cursor: number) => void} */
  choose(anchor, cursor) {
    if (anchor === this.anchor && cursor === this.cursor) return;
    [this.anchor, this.cursor] = [anchor, cursor];
    this.onChange();
  }

  /** @param {number} tick */
  clamp(tick) {
    return Math.max(0, Math.min(this.length - 1, tick));
  }

  /** @param {PointerEvent} event */
  tickAt(event) {
    return this.clamp(Math.floor((event.offsetX / this.canvas.clientWidth) * this.length));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.key === "Escape") return this.clear();
    const target = { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: this.length }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    this.choose(event.shiftKey ? this.anchor : this.clamp(target), this.clamp(target));
  }

  draw() {
    const { pen, width, height, theme } = beginDrawing(this.canvas);
    const [first, end] = this.ticks;
    const [step, floor] = [width / this.length, height - Timeline.AXIS_HEIGHT];
    const peak = Math.max(1, ...this.counts);
    pen.fillStyle = theme("accent");
    pen.globalAlpha = 0.12;
    if (!this.isWhole) pen.fillRect(first * step, 0, (end - first) * step, floor);
    this.counts.forEach((count, tick) => {
      const recorded = this.steps.recorded[tick];
      const top = recorded ? Math.ceil((count / peak) * (floor - Timeline.AXIS_HEIGHT)) : floor;
      pen.fillStyle = theme(recorded ? "accent" : "line");
      pen.globalAlpha = recorded && tick >= first && tick < end ? 0.9 : 0.3;
      pen.fillRect(tick * step, floor - top, recorded && step > 4 ? step - 1 : step, top);
    });
    pen.globalAlpha = 1;
    pen.fillStyle = theme("quiet");
    pen.fillRect(0, floor, width, 0.5);
    pen.font = "11px system-ui, sans-serif";
    pen.fillText(`peak ${this.model.figure(peak)}`, 0, 7);
    let day = "";
    for (let tick = 0; tick < this.length; tick += Math.ceil(Timeline.LABEL_WIDTH / step)) {
      const [date, time] = this.steps.labels[tick].split(" ");
      const label = date === day ? time : `${date} ${time}`;
      day = date;
      if (tick * step + 4 + pen.measureText(label).width > width) break;
      pen.fillRect(tick * step, floor, 1, 5);
      pen.fillText(label, tick * step + 4, floor + 11);
    }
  }
}
