// The hits of one search: their tiles, the selection, and verdicts with undo.

import { $, address, ask, clock, counted, element, fileName, isPlainKey, localTime, percent } from "./page.js";

const idsOf = (hit) => (hit.heard ? Array.from({ length: hit.frames }, (_, at) => hit.burst + at) : [hit.id]);

export class Grid {
  #tiles = new Map(); // by hit
  #history = [];
  #saving = Promise.resolve();
  #query = {};
  #shown = "";

  constructor(open, fail) {
    Object.assign(this, { open, fail });
    for (const section of document.querySelectorAll("section")) {
      $(".all", section).onclick = () => this.#select(section, true);
    }
    $("#unselect").onclick = () => this.#select(document, false);
    $("#all-right").onclick = () => this.#markSelected("right");
    $("#all-wrong").onclick = () => this.#markSelected("wrong");
    $("#undo").onclick = () => this.undo();
  }

  get size() {
    return this.#tiles.size;
  }

  // Those on show, in the order of the page.
  get hits() {
    const visible = [...this.#tiles].filter(([, tile]) => !tile.hidden).map(([hit]) => hit);
    return [...visible.filter((hit) => hit.confident), ...visible.filter((hit) => !hit.confident)];
  }

  // Undo reaches back through changes of filter, but not into another query.
  start(query, shown) {
    if (JSON.stringify(query) !== JSON.stringify(this.#query)) this.#history = [];
    [this.#query, this.#shown] = [query, shown];
    this.#tiles.forEach((tile) => tile.remove());
    this.#tiles.clear();
    this.#refresh();
  }

  append(hits) {
    for (const hit of hits) {
      this.#tiles.set(hit, this.#tile(hit));
      $(hit.confident ? "#confident ul" : "#closest ul").append(this.#tiles.get(hit));
    }
    this.#refresh();
  }

  focus(hit) {
    if (this.#tiles.has(hit)) $(".open", this.#tiles.get(hit)).focus();
  }

  // Pressing a hit's own verdict again takes it back.
  toggle(hit, verdict) {
    return this.#mark([hit], hit.verdict === verdict ? null : verdict);
  }

  undo() {
    return this.#inTurn(async (query, history) => {
      if (!history.length) return;
      await this.#save(query, history.at(-1).before);
      this.#refresh(`Undone: ${history.pop().text}`);
    });
  }

  #mark(hits, verdict) {
    return this.#inTurn(async (query, history) => {
      const order = this.hits, wasFocused = this.#tiles.get(hits[0])?.contains(document.activeElement);
      const before = await this.#save(query, hits.flatMap(idsOf).map((id) => ({ id, verdict })));
      history.push({ before, text: `${counted(hits.length, "hit")} ${verdict ? `marked ${verdict}` : "unmarked"}.` });
      this.#refresh();
      if (wasFocused && this.#tiles.get(hits[0])?.hidden) this.focus(order[order.indexOf(hits[0]) + 1]);
    });
  }

  async #markSelected(verdict) {
    if (await this.#mark(this.#selected(), verdict)) {
      this.#select(document, false);
      $("#undo").focus();
    }
  }

  // One at a time, so that quick taps are saved, and undone, in the order that they were made. True if it worked.
  #inTurn(job) {
    const [query, history] = [this.#query, this.#history];
    this.#saving = this.#saving.then(() => job(query, history)).then(() => true, (error) => void this.fail(error));
    return this.#saving;
  }

  async #save(query, marks) {
    const options = { method: "PUT", headers: { "content-type": "application/json" }, body: JSON.stringify(marks) };
    const before = await ask("verdicts", query, options), now = new Map(marks.map((one) => [one.id, one.verdict]));
    if (JSON.stringify(query) === JSON.stringify(this.#query)) {
      for (const hit of this.#tiles.keys()) if (now.has(hit.id)) hit.verdict = now.get(hit.id);
    }
    return before;
  }

  #selected() {
    return this.hits.filter((hit) => $("input", this.#tiles.get(hit)).checked);
  }

  #select(within, checked) {
    for (const box of within.querySelectorAll(".hit input")) box.checked = checked;
    this.#refresh();
  }

  #refresh(message) {
    for (const [hit, tile] of this.#tiles) {
      tile.hidden = Boolean(this.#shown) && this.#shown !== (hit.verdict ?? "none");
      tile.classList.toggle("is-wrong", hit.verdict === "wrong");
      for (const side of ["right", "wrong"]) $(`.${side}`, tile).setAttribute("aria-pressed", hit.verdict === side);
    }
    for (const section of document.querySelectorAll("section")) section.hidden = !$(".hit:not([hidden])", section);
    const selected = this.#selected().length, text = selected ? `${selected} selected` : message ?? this.#history.at(-1)?.text;
    $("#bar-text").textContent = text ?? "";
    $("#bar").hidden = !text;
    $("#bulk").hidden = !selected;
    $("#undo").hidden = selected || !this.#history.length;
  }

  #tile(hit) {
    const name = fileName(hit);
    const moment = hit.start_s === null ? null : `${hit.heard ? "♪" : "▶"} ${clock(hit.start_s)}`;
    const frames = !hit.heard && hit.frames > 1 ? `×${hit.frames}` : null;
    const facts = [hit.probability === null ? null : percent(hit.probability), moment ?? frames, hit.available ? null : "offline"];
    const source = address(`observations/${hit.id}/thumbnail`);
    const verdict = (side, sign) => element(
      "button", { class: side, "aria-label": `${name} is ${side}`, onclick: () => this.toggle(hit, side) }, sign,
    );
    const onkeydown = (event) => {
      const side = { r: "right", w: "wrong" }[event.key];
      if (side && isPlainKey(event)) this.toggle(hit, side);
    };
    return element(
      "li", { class: "hit", onkeydown },
      element(
        "button", { class: "open", title: name, onclick: () => this.open(hit) },
        element("img", { loading: "lazy", src: source, alt: "", class: hit.heard ? "heard" : "" }),
        element("span", {}, facts.filter(Boolean).join(" · ")),
        element("span", { class: hit.local_time ? "aside time" : "aside" }, localTime(hit) ?? name),
      ),
      element("label", {}, element("input", { type: "checkbox", "aria-label": `Select ${name}`, onchange: () => this.#refresh() })),
      verdict("right", "✓"),
      verdict("wrong", "✕"),
    );
  }
}
