// The machine code of the chosen Func's hot loop, or else of the busiest one.

const INSTRUCTION = /^\s+(\S+)\s*(.*)$/, COMMENT = /\s+(?=(?:#+|\/\/|;) )/;

class Assembly {
  constructor(player, listings) {
    this.listings = listings;
    this.root = fromTemplate("assembly");
    this.menu = this.root.querySelector("select");
    this.menu.append(...listings.map(({ func }) => element("option", {}, func)));
    this.menu.onchange = () => {
      player.chosen = listings[this.menu.selectedIndex].func;
      player.redraw();
    };
  }

  draw(chosen) {
    if (chosen === this.chosen) return;
    this.chosen = chosen;
    const at = this.listings.findIndex(({ func }) => func === chosen);
    const { sentence, caption, lines } = this.listings[(this.menu.selectedIndex = Math.max(at, 0))];
    const part = (selector) => this.root.querySelector(selector);
    part(".absent").textContent = chosen !== null && at < 0 ? `No loop stores ${chosen}, so this is the busiest one.` : "";
    part(".sentence").textContent = sentence;
    part(".caption").textContent = caption;
    for (const key of part(".marks").children) key.hidden = !lines.some(([, mark]) => mark === key.dataset.mark);
    const width = Math.max(...lines.map(([text]) => text.match(INSTRUCTION)?.[1].length ?? 0));
    part("pre").replaceChildren(...lines.map(([text, mark]) => {
      const [code] = text.split(COMMENT), [, mnemonic, operands] = code.match(INSTRUCTION) ?? [];
      // The compiler's comments only repeat the operands, unless they tell a spill from a reload.
      const note = element("span", { className: "quiet" }, text.slice(code.length).match(/ (Spill|Reload)\b/)?.[0] ?? "");
      const line = element("div", { title: text.trim() }, mnemonic ? `  ${mnemonic.padEnd(width)} ${operands}` : code, note);
      if (mark) line.dataset.mark = mark;
      return line;
    }));
  }
}
