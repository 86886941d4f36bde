// Choose one value of one unit, from two fields or from a map of them all.

class UnitChooser {
  /** `onChoice` is called whenever the choice changes. */
  constructor(network, onChoice) {
    this.onChoice = onChoice;
    this.rows = network.layers.flatMap(({ names, units }, layer) =>
      names.map((name, row) => ({ layer, row, units, label: `layer ${layer}, ${name}` })),
    );
    for (const [index, row] of this.rows.entries()) {
      row.spans = Array.from({ length: row.units }, () => element("span"));
      const strip = element("div");
      strip.append(...row.spans);
      strip.onclick = ({ clientX }) => {
        const { left, width } = strip.getBoundingClientRect();
        this.choose(index, Math.floor((row.units * (clientX - left)) / width));
      };
      byId("map").append(element("span", row.label), strip);
      byId("row").append(new Option(row.label));
    }
    const fromFields = () => this.choose(byId("row").selectedIndex, byId("number").valueAsNumber);
    byId("row").onchange = fromFields;
    byId("number").oninput = () => byId("number").value && fromFields();
    this.mark(0, 0);
  }

  choose(index, number) {
    this.mark(index, number);
    this.onChoice();
  }

  /** A number that the row does not have becomes the nearest that it has. */
  mark(index, wanted) {
    const row = this.rows[index];
    const number = Math.max(0, Math.min(Math.round(wanted) || 0, row.units - 1));
    this.chosen?.spans[this.chosen.number].classList.remove("current");
    this.chosen = { ...row, number, label: `${row.label}[${number}]` };
    row.spans[number].classList.add("current");
    byId("row").selectedIndex = index;
    byId("number").max = row.units - 1;
    byId("number").value = number;
  }

  /** The chosen value in a state, or 0 if there is no state yet. */
  valueIn(state) {
    const { layer, row, units, number } = this.chosen;
    return state?.[layer][row * units + number] ?? 0;
  }

  /** Colour the map. tanh keeps a large value within the scale. */
  showState(state) {
    for (const { layer, row, units, spans } of this.rows) {
      const value = (u) => state?.[layer][row * units + u] ?? 0;
      spans.forEach((span, u) => tintBySign(span, Math.tanh(value(u))));
    }
  }
}
