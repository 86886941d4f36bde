// Colour the report's excerpt, by the losses and the units that Python recorded.

function showSurprise({ chars, losses, guesses }) {
  const describe = (t) => describeSurprise(chars[t], losses[t - 1], guesses[t - 1]);
  const text = new ColouredText(byId("surprise"), describe);
  chars.forEach((char, t) => tintByLoss(text.append(char), losses[t - 1]));
}

function showUnits({ chars, units }) {
  const list = byId("unit");
  let values; // of the chosen unit
  const describe = (t) => values[t]?.toPrecision(2) ?? "No unit is chosen.";
  const text = new ColouredText(byId("activity"), describe);
  for (const char of chars) text.append(char);

  function paint() {
    const unit = units[list.value];
    const shares = unit ? [...new Int8Array(fromBase64(unit.values))].map((byte) => byte / 127) : [];
    values = shares.map((share) => share * unit.largest);
    text.spans.forEach((span, t) => tintBySign(span, shares[t] ?? 0));
  }

  /** List the units whose label has the words sought. "layer 1" must not find "layer 0, h[1]". */
  function search() {
    const words = byId("search").value.toLowerCase().match(/layer \d+|[^\s,]+/g) ?? [];
    const options = units.map((unit, i) => new Option(unit.label, i));
    const fits = (option) => words.every((word) => option.text.toLowerCase().includes(word));
    list.replaceChildren(...options.filter(fits));
    byId("found").textContent = `${list.length} of ${units.length} units`;
    paint();
  }

  list.onchange = paint;
  byId("search").oninput = search;
  search();
}

function showExcerpt(reading) {
  showSurprise(reading);
  if (reading.units.length) showUnits(reading);
  document.querySelectorAll(".text pre").forEach(fitColumns);
}
