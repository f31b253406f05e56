// The search box, as a combobox that completes names.

import { ask, element } from "./page.js";

export function completeNames(input, list) {
  let names = [], active = -1, turn = 0;

  function show(found, chosen = -1) {
    [names, active] = [found, chosen];
    list.replaceChildren(...names.map(({ name, taxon }, at) => element(
      "li", { id: `name-${at}`, role: "option", "aria-selected": at === active, onclick: () => choose(name) },
      name, taxon === name ? null : element("i", {}, ` ${taxon}`),
    )));
    list.hidden = !names.length;
    input.setAttribute("aria-expanded", !list.hidden);
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `name-${active}`);
  }

  function close() {
    turn += 1; // An answer that is still on its way must not open the list again.
    show([]);
  }

  function choose(name) {
    input.value = name;
    input.form.requestSubmit();
  }

  input.oninput = async () => {
    const mine = (turn += 1);
    const found = input.value.trim().length > 1 ? await ask("names", { q: input.value }).catch(() => []) : [];
    if (mine === turn) show(found);
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!names.length || event.isComposing) return;
    if (step) show(names, ((active + 1 + step + names.length + 1) % (names.length + 1)) - 1);
    else if (event.key === "Enter" && active >= 0) choose(names[active].name);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  };
  input.onblur = close;
  input.form.addEventListener("submit", close);
  list.onmousedown = (event) => event.preventDefault(); // The box keeps the focus.
}
