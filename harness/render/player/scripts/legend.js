// The buttons that pick a view, and the legend of the one picked.

class Legend {
  constructor(player) {
    this.player = player;
    byId("views").append(...player.views.map((view, at) =>
      element("button", { title: `Key ${at + 1}`, onclick: () => player.setView(view.name) }, view.name)));
  }

  draw() {
    const { view, views, palette } = this.player;
    if (view === this.view && palette === this.palette) return;
    Object.assign(this, { view, palette });
    press(byId("views").children, views.indexOf(view));
    byId("legend").replaceChildren(...view.legend.map(([kind, label]) => element("li", {}, this.swatch(kind), label)));
  }

  swatch(kind) {
    const swatch = swatchOf(kind), { heat, workers } = this.palette;
    if (kind === "heat") swatch.style.background = `linear-gradient(90deg, ${heat.map(css)})`;
    if (kind === "workers") {
      swatch.append(...workers.map((colour, at) => element("b", { style: `background: ${css(colour)}` }, at + 1)));
    }
    return swatch;
  }
}

const swatchOf = (kind) => element("span", { className: `swatch ${kind}` });
