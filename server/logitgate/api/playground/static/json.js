// JSON that remembers where each value stands, and how each number was spelled.
// JSON.parse would round large integers, and move keys that look like numbers to the front.

import { Fault } from "./places.js";

const SPACE = /[ \t\r\n]*/y;
const STRING_BODY = /"(?:[^"\\\u0000-\u001f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*/y;
const ATOM = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const MAX_DEPTH = 500;

/** A number, boolean or null, as it was written. */
export class Atom {
  constructor(text) {
    this.text = text;
  }
}

/** Returns `value`, with objects as Maps, and `places`, a span for each JSON Pointer. */
export function parse(text) {
  const parser = new Parser(text);
  const value = parser.value("", 0);
  if (parser.peek()) parser.fail("Expected nothing after the value.");
  return { value, places: parser.places };
}

/** The span of a pointer's key or value, or else that of its nearest ancestor. */
export function locate(places, pointer) {
  while (pointer && !places.has(pointer)) pointer = pointer.replace(/\/?[^/]*$/, "");
  return places.get(pointer);
}

class Parser {
  constructor(text) {
    this.text = text;
    this.at = 0;
    this.places = new Map();
  }

  /** A member's span starts at its key. */
  value(pointer, depth, keyStart) {
    const first = this.peek();
    const start = keyStart ?? this.at;
    if (depth > MAX_DEPTH) this.fail("This is nested too deeply.");
    let value;
    if (first === "{") value = new Map(this.list("}", () => this.member(pointer, depth)));
    else if (first === "[") value = this.list("]", (i) => this.value(`${pointer}/${i}`, depth + 1));
    else if (first === '"') value = this.string();
    else value = new Atom(this.match(ATOM) || this.fail("Expected a JSON value."));
    this.places.set(pointer, { start, end: this.at });
    return value;
  }

  list(closer, readItem) {
    const items = [];
    this.at++;
    if (this.take(closer)) return items;
    do items.push(readItem(items.length));
    while (this.take(","));
    if (!this.take(closer)) this.fail(`Expected a comma or ${closer}.`);
    return items;
  }

  member(parent, depth) {
    if (this.peek() !== '"') this.fail("Expected a key in double quotes.");
    const start = this.at;
    const key = this.string();
    if (!this.take(":")) this.fail("Expected a colon.");
    const pointer = `${parent}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    return [key, this.value(pointer, depth + 1, start)];
  }

  string() {
    const body = this.match(STRING_BODY);
    if (this.text[this.at] === "\\") this.fail("JSON has no such escape. Double the backslash.");
    if (this.text[this.at] !== '"') this.fail("Expected a closing quote.");
    this.at++;
    return JSON.parse(`${body}"`);
  }

  take(character) {
    const found = this.peek() === character;
    if (found) this.at++;
    return found;
  }

  peek() {
    this.match(SPACE);
    return this.text[this.at];
  }

  match(pattern) {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0] ?? "";
    this.at += found.length;
    return found;
  }

  fail(message) {
    throw new Fault(message, { start: this.at, end: this.at + 1 });
  }
}

const WIDTH = 76;

/** Writes plain or parsed values. `words` respells true, false and null for another language. */
export function write(value, { words = {}, indent = "  ", margin = "" } = {}) {
  if (typeof value === "string") return JSON.stringify(value);
  if (value instanceof Atom || Object(value) !== value) {
    const text = value?.text ?? JSON.stringify(value);
    return words[text] ?? text;
  }
  const inner = margin + indent;
  const child = (item) => write(item, { words, indent, margin: inner });
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const parts = Array.isArray(value)
    ? value.map(child)
    : entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${child(item)}`);
  const line = parts.join(", ");
  if (!line || (!line.includes("\n") && margin.length + line.length < WIDTH)) {
    return open + line + close;
  }
  return `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${margin}${close}`;
}

function entries(object) {
  return object instanceof Map ? [...object] : Object.entries(object);
}
