// Show a text with a colour and a tooltip for each character. Both pages use this.
// The user's text goes only into text nodes, so none of it can act as markup.

const byId = (id) => document.getElementById(id);
const GUESSES = 5;

function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes.buffer;
}

/** The text, with a symbol for each control character other than a tab or a line end. */
function printable(text) {
  return text.replace(/[\0-\x08\x0b-\x1f]/g, (char) => String.fromCharCode(0x2400 + char.charCodeAt(0)));
}

const visible = (char) => (char === "\n" ? "↵" : printable(char));
const percent = (p) => `${(100 * p).toFixed(1)}%`;

/** Short lines, such as names, go side by side in as many columns as fit. */
function fitColumns(pre) {
  if (!document.body.classList.contains("lines")) return;
  const width = (line) => line.replace(/[\u2e80-\uffff]/g, "..").length; // Chinese is twice as wide
  const longest = pre.textContent.split("\n").reduce((most, line) => Math.max(most, width(line)), 0);
  pre.style.columnWidth = `${longest + 1}ch`;
}

function tint(span, colour, strength) {
  for (const each of ["surprise", "positive", "negative"]) span.classList.toggle(each, each === colour);
  span.style.setProperty("--strength", Math.min(strength, 1).toFixed(3));
}

const tintByLoss = (span, loss) => tint(span, "surprise", (loss ?? 0) / 7);
const tintBySign = (span, value) => tint(span, value < 0 ? "negative" : "positive", Math.abs(value));

/** What a tooltip says of a character. Each guess is a pair: a character and its probability. */
function describeSurprise(char, loss, guesses) {
  if (loss === undefined) return "The first character is given.";
  const rows = guesses.map(([guess, p]) => `${percent(p).padStart(6)}  '${visible(guess)}'`);
  return [`'${visible(char)}' cost ${loss.toFixed(2)} nats. Expected:`, ...rows].join("\n");
}

/** The one tooltip. It stays on the screen, and goes when its character moves. */
const tip = {
  box: byId("tip"),
  span: null,
  top: 0,

  show(span, text) {
    this.hide();
    this.span = span;
    span.classList.add("current");
    this.box.textContent = text;
    this.box.hidden = false;
    const at = span.getBoundingClientRect();
    const { width, height } = this.box.getBoundingClientRect();
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = at.bottom + height + 16 < clientHeight;
    this.box.style.left = `${Math.max(8, Math.min(at.left, clientWidth - width - 8))}px`;
    this.box.style.top = `${fitsBelow ? at.bottom + 8 : Math.max(0, at.top - height - 8)}px`;
    this.top = at.top;
  },

  hide() {
    this.span?.classList.remove("current");
    this.span = null;
    this.box.hidden = true;
  },

  // An arrow key scrolls first and then shows the tooltip, but the scroll is announced only later.
  hideIfMoved() {
    if (this.span?.getBoundingClientRect().top !== this.top) this.hide();
  },
};
addEventListener("scroll", () => tip.hideIfMoved(), { capture: true });
addEventListener("resize", () => tip.hideIfMoved());
addEventListener("keydown", (event) => event.key === "Escape" && tip.hide());

/** A text in a <pre>, with a span for each character. `describe(t)` gives a tooltip's words. */
class ColouredText {
  spans = [];
  cursor = -1;

  constructor(pre, describe) {
    this.pre = pre;
    this.describe = describe;
    pre.tabIndex = 0;
    pre.setAttribute("role", "group");
    // A finger that comes down may be about to scroll, so only its tap counts.
    pre.onpointerover = (event) => event.pointerType === "mouse" && this.pointAt(event.target);
    pre.onpointerleave = (event) => event.pointerType === "mouse" && tip.hide();
    pre.onclick = (event) => this.pointAt(event.target);
    pre.onkeydown = (event) => this.moveCursor(event);
    pre.onblur = () => tip.hide();
  }

  append(char) {
    const span = element("span", visible(char));
    this.pre.append(span, char === "\n" ? "\n" : "");
    this.spans.push(span);
    return span;
  }

  /** Keep only the first `count` characters. */
  cut(count) {
    for (const span of this.spans.splice(count)) {
      span.nextSibling.remove();
      span.remove();
    }
    tip.hideIfMoved();
  }

  /** Bring character t to the middle of the box, and leave the page where it is. */
  scrollTo(t) {
    const box = this.pre.parentElement;
    const top = (this.spans[t] ?? this.pre).getBoundingClientRect().top;
    box.scrollTop += top - box.getBoundingClientRect().top - box.clientHeight / 2;
  }

  pointAt(span) {
    const t = this.spans.indexOf(span);
    if (t < 0) return tip.hide();
    this.cursor = t;
    tip.show(span, this.describe(t));
  }

  moveCursor(event) {
    const last = this.spans.length - 1;
    const moves = { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: last };
    if (!(event.key in moves) || event.altKey || event.metaKey || last < 0) return;
    event.preventDefault();
    const span = this.spans[Math.max(0, Math.min(moves[event.key], last))];
    span.scrollIntoView({ block: "nearest" });
    this.pointAt(span);
  }
}
