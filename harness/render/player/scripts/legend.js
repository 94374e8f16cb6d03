// The buttons that pick a view, and the legend of the one picked.

class Legend {
  constructor(player) {
    this.player = player;
    byId("views").append(...player.views.map((view, at) =>
      element("button", { title: `Key ${at + 1}`, onclick: () => player.setView(view.name) }, view.name)));
  }

  draw() {
    const { view, views, look, runViews } = this.player;
    const phases = new Set(runViews.map(({ run }) => (run.finished ? "summary" : "playing")));
    const entries = view.legend.filter(([, , only]) => !only || phases.has(only) || runViews.length > 1);
    if (view === this.view && look === this.look && String(entries) === this.entries) return;
    Object.assign(this, { view, look, entries: String(entries) });
    press(byId("views").children, views.indexOf(view));
    byId("legend").replaceChildren(...entries.map(([kind, label]) => element("li", {}, this.swatch(kind), label)));
  }

  swatch(kind) {
    const swatch = swatchOf(kind), { heat, workers } = this.look;
    if (kind === "heat") swatch.style.background = `linear-gradient(90deg, ${[0, 64, 128, 192, 255].map((at) => css(heat[at]))})`;
    if (kind === "workers") {
      swatch.append(...Array.from(workers, (colour, at) => element("b", { style: `background: ${css(colour)}` }, at + 1)));
    }
    return swatch;
  }
}

const swatchOf = (kind) => element("span", { className: `swatch ${kind}` });
