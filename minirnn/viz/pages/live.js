// Join the controls of the live model to its network.

const MOST_READ = 5000; // characters: every value of every unit is kept for each of them
const BATCH = 500; // characters
const ECHOED = 300; // characters of the writing that are shown again beside the clamp

const commas = (number) => number.toLocaleString("en");

/** A sentence on the characters that the model lacks, or "" if it has them all. */
function unknownNotice(network, chars, consequence) {
  const unknown = [...new Set(chars)].filter((char) => !network.ids.has(char));
  if (!unknown.length) return "";
  const code = (char) => char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const named = unknown.slice(0, 5).map((char) => `'${visible(char)}' (U+${code(char)})`);
  const more = unknown.length > 5 ? ` and ${unknown.length - 5} more` : "";
  return `The model has never seen ${named.join(", ")}${more}, so it ${consequence}. `;
}

class WritingPanel {
  task = new Task((running, error) => this.show(running, error));
  seed = Math.random();
  text = "";
  shown = 0; // how much of the text is on the page
  onEnd = null;

  constructor(network) {
    this.network = network;
    byId("write").onclick = () => {
      this.seed = Math.random();
      this.start();
    };
    byId("stop").onclick = () => this.task.stop();
    // The seed stays, so that the writing shows what the one change does.
    for (const id of ["prime", "temperature", "top-p", "amount", "stop-text"]) {
      byId(id).oninput = () => this.start();
    }
  }

  start() {
    const { network } = this;
    for (const output of document.querySelectorAll("#live output")) {
      output.value = byId(output.htmlFor.value).valueAsNumber.toFixed(2);
    }
    if (!byId("amount").checkValidity()) {
      this.task.stop();
      byId("progress").textContent = byId("amount").validationMessage;
      return;
    }
    const prime = network.split(byId("prime").value);
    const stop = network.split(byId("stop-text").value.replaceAll("\\n", "\n"));
    byId("prime-notice").textContent =
      unknownNotice(network, prime, "starts without that") +
      unknownNotice(network, stop, "cannot stop there");
    const options = {
      prime: prime.filter((char) => network.ids.has(char)),
      amount: byId("amount").valueAsNumber,
      temperature: byId("temperature").valueAsNumber,
      topP: byId("top-p").valueAsNumber,
      stop: stop.join(""),
      seed: this.seed,
    };
    this.text = "";
    this.shown = 0;
    this.began = performance.now();
    byId("written").replaceChildren();
    this.task.start(write(network, options, (piece) => (this.text += piece)));
  }

  show(running, error) {
    const paper = byId("paper");
    const follows = paper.scrollTop + paper.clientHeight > paper.scrollHeight - 30;
    byId("written").append(printable(this.text.slice(this.shown)));
    this.shown = this.text.length;
    byId("echo").textContent = printable(this.text.slice(0, ECHOED).replace(/\p{Surrogate}/gu, ""));
    for (const id of ["written", "echo"]) fitColumns(byId(id));
    if (follows) paper.scrollTop = paper.scrollHeight;
    byId("stop").disabled = !running;
    const count = [...this.text].length;
    const speed = Math.round((1000 * count) / Math.max(performance.now() - this.began, 1));
    const summary = `${commas(count)} characters, ${commas(speed)} a second`;
    byId("progress").textContent = error?.message ?? (running ? "Writing…" : summary);
    if (!running) this.onEnd?.();
  }
}

class ReadingPanel {
  task = new Task((running, error) => this.show(running, error));

  constructor(network, units) {
    this.network = network;
    this.units = units;
    this.reading = new Reading(network);
    this.surprise = this.colouredText("typed-surprise", ({ char, loss, guesses }) =>
      describeSurprise(char, loss, guesses),
    );
    this.activity = this.colouredText("typed-activity", ({ state }) =>
      `${units.chosen.label} is ${units.valueIn(state).toFixed(3)}`,
    );
    byId("typed").oninput = () => this.start();
  }

  /** Pointing at a character also shows its moment on the map. */
  colouredText(id, describe) {
    return new ColouredText(byId(id), (t) => {
      const moment = this.reading.moments[t];
      this.showMoment(moment);
      return moment.known ? describe(moment) : `The model has never seen '${visible(moment.char)}'.`;
    });
  }

  /** With `afresh`, nothing is kept of the last reading, since the network has changed. */
  start(afresh = false) {
    const all = this.network.split(byId("typed").value);
    const chars = all.slice(0, MOST_READ);
    const tooLong = all.length > MOST_READ ? `It reads the first ${commas(MOST_READ)} characters.` : "";
    byId("typed-notice").textContent = unknownNotice(this.network, chars, "skips that") + tooLong;
    this.reading.rewind(afresh ? [] : chars);
    for (const text of [this.surprise, this.activity]) text.cut(this.reading.moments.length);
    this.task.start(this.reading.readOn(chars));
  }

  show(running, error) {
    const { moments, nextGuesses } = this.reading;
    const unshown = moments.slice(this.surprise.spans.length);
    // Laying out the spans costs more than reading does, so they are added in batches.
    for (const { char, known, loss } of running && unshown.length < BATCH ? [] : unshown) {
      const spans = [this.surprise.append(char), this.activity.append(char)];
      tintByLoss(spans[0], loss);
      for (const span of spans) span.classList.toggle("unknown", !known);
    }
    byId("guesses").replaceChildren();
    byId("score").textContent = error?.message ?? "Reading…";
    if (running || error) return;

    const losses = moments.flatMap(({ loss }) => loss ?? []);
    const mean = losses.reduce((a, b) => a + b, 0) / losses.length;
    byId("score").textContent = losses.length ? `Mean surprise: ${mean.toFixed(2)} nats` : "";
    for (const [char, p] of nextGuesses) {
      const guess = element("span", ` ${percent(p)}`);
      guess.prepend(element("kbd", visible(char)));
      byId("guesses").append(guess);
    }
    for (const text of [this.surprise, this.activity]) fitColumns(text.pre);
    this.showActivity();
    this.showMoment(moments.at(-1));
    if (document.activeElement === byId("typed")) this.followCaret();
  }

  followCaret() {
    const { value, selectionEnd } = byId("typed");
    const t = Math.min(this.network.split(value.slice(0, selectionEnd)).length, MOST_READ) - 1;
    for (const text of [this.surprise, this.activity]) text.scrollTo(t);
  }

  /** The colours are on a scale of 1, or of the largest value if that is larger. */
  showActivity() {
    const { moments } = this.reading;
    const values = moments.map(({ known, state }) => (known ? this.units.valueIn(state) : 0));
    const scale = Math.max(1, ...values.map(Math.abs));
    this.activity.spans.forEach((span, t) => tintBySign(span, values[t] / scale));
  }

  showMoment(moment) {
    const when = moment ? `after reading '${visible(moment.char)}'` : "once you give it a text";
    byId("moment").textContent = when;
    this.units.showState(moment?.state);
  }
}

function bringToLife(network) {
  const units = new UnitChooser(network, () => {
    if (byId("clamped").checked) clamp(); // the clamp moves with the choice
    else reader.showActivity();
  });
  const writer = new WritingPanel(network);
  const reader = new ReadingPanel(network, units);

  function clamp() {
    network.clamp(units.chosen, byId("clamped").checked ? byId("level").valueAsNumber : NaN);
    byId("clamped-writing").hidden = !byId("clamped").checked;
    writer.start();
    reader.start(true);
  }

  function readWritten() {
    byId("typed").value = writer.text;
    reader.start();
  }

  byId("clamped").onchange = clamp;
  byId("level").oninput = () => byId("clamped").checked && clamp();
  byId("read-written").onclick = readWritten;
  // So that the page does not open empty, it reads its own first writing, unless the user is quicker.
  writer.onEnd = () => {
    writer.onEnd = null;
    if (!byId("typed").value && document.activeElement !== byId("typed")) readWritten();
  };
  clamp();
}
