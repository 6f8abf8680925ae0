// A sortable table of sums. Names become text nodes, never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

class SumTable {
  static MAX_ROWS = 200;

  /**
   * @param {HTMLTableElement} table
   * @param {Model} model
   * @param {Partial<Record<keyof Sum, string>>} headings
   */
  constructor(table, model, headings) {
    this.table = table;
    this.model = model;
    this.keys = /** @type {(keyof Sum)[]} */ (Object.keys(headings));
    /** @type {Sum[]} */
    this.sums = [];
    /** @type {keyof Sum} */
    this.sortKey = "self";
    this.descending = true;
    this.headings = this.keys.map((key) => {
      const button = make("button", "", headings[key] ?? "");
      button.addEventListener("click", () => {
        this.descending = key === this.sortKey ? !this.descending : SumTable.isNumber(key);
        this.sortKey = key;
        this.draw();
      });
      return make("th", SumTable.isNumber(key) ? "number" : key, button);
    });
    table.createTHead().append(make("tr", "", ...this.headings));
    this.body = table.createTBody();
  }

  /** @param {keyof Sum} key */
  static isNumber(key) {
    return key === "self" || key === "total";
  }

  /** @param {Sum[]} sums */
  show(sums) {
    this.sums = sums;
    this.draw();
  }

  /** @type {(sum: Sum, key: keyof Sum) => HTMLElement} */
  cell(sum, key) {
    const value = sum[key] ?? "";
    if (typeof value === "string") return Object.assign(make("td", key, value), { title: value });
    const share = percent(value, this.model.total);
    const cell = make("td", "number", this.model.figure(value), " ", make("span", "", share));
    cell.style.setProperty("--share", share);
    return cell;
  }

  draw() {
    const [key, sign] = [this.sortKey, this.descending ? -1 : 1];
    this.sums.sort((a, b) => {
      const [left, right] = [a[key] ?? "", b[key] ?? ""];
      return left === right ? b.total - a.total : sign * (left < right ? -1 : 1);
    });
    this.headings.forEach((heading, index) => {
      heading.ariaSort = this.keys[index] !== key ? "none" : this.descending ? "descending" : "ascending";
    });
    const shown = this.sums.slice(0, SumTable.MAX_ROWS);
    this.body.replaceChildren(...shown.map((sum) => make("tr", "", ...this.keys.map((column) => this.cell(sum, column)))));
    const hidden = this.sums.length - shown.length;
    this.table.createCaption().textContent = hidden > 0 ? `${grouped(hidden)} more: search, or sort another way` : "";
  }
}
