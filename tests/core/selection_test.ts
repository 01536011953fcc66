import { assert, assertEquals, assertMatch, assertNotEquals } from "@std/assert";
import fc from "fast-check";
import { globToRegex, matchesGlob, parseGlob } from "../../src/core/glob.ts";
import { filterProblem, filterText, matcher } from "../../src/core/selection.ts";
import { unwrap } from "../support/unwrap.ts";
import { forAll } from "./property.ts";

const matches = (pattern, text) => matchesGlob(unwrap(parseGlob(pattern)), text);

Deno.test("a glob matches whole names, by code point and case", () => {
  const cases = [
    ["a*", ["a", "ab", "a\nb"], ["A", "ba", ""]],
    ["?", ["a", "😀", "\n"], ["", "ab"]],
    ["[a-c]x", ["ax", "cx"], ["dx", "Bx", "-x"]],
    ["[!a]", ["b", "!", "😀"], ["a", ""]],
    ["[*][?][[]", ["*?["], ["a?["]],
    ["[]a]", ["]", "a"], ["]a"]],
    ["[!]]", ["a"], ["]"]],
    ["[a-]", ["a", "-"], ["b"]],
    ["a.b\\%_]", ["a.b\\%_]"], ["axb\\%_]", "a.b%_]"]],
    ["*ab*ab", ["abab", "aabxaab"], ["aba", "ababa"]],
  ];
  for (const [pattern, taken, left] of cases) {
    assertEquals([...taken, ...left].filter((text) => matches(pattern, text)), taken, pattern);
  }
});

Deno.test("a glob and its regular expression agree", () => {
  const part = fc.constantFrom("a", "b", "😀", ".", "*", "*", "?", "[a-b]", "[!a]", "[]-]");
  const text = fc.string({ unit: fc.constantFrom("a", "a", "b", "😀", ".", "]"), maxLength: 5 });
  forAll(fc.string({ unit: part, maxLength: 5 }), fc.array(text), (pattern, texts) => {
    const glob = unwrap(parseGlob(pattern));
    const regex = new RegExp(globToRegex(glob).replace(/\\U(\w{8})/g, "\\u{$1}"), "su");
    return texts.every((text) => matchesGlob(glob, text) === regex.test(text));
  });
});

Deno.test("a pattern of many stars does not take exponential time", () => {
  assert(!matches("*a".repeat(100) + "b", "a".repeat(255)));
});

Deno.test("a prefix is literal, and both parts of a filter must hold", () => {
  const takes = matcher({ types: ["x"], streams: { prefix: "a_*" } });
  const events = [["a_*1", "x"], ["ab*1", "x"], ["a_1", "x"], ["a_*1", "y"]];
  assertEquals(events.map(([stream, type]) => takes({ stream, type })), [
    true,
    false,
    false,
    false,
  ]);
  assert(matcher({})({ stream: "any", type: "any" }));
});

Deno.test("a filter's text depends on its meaning, not its spelling", () => {
  assertEquals(filterText({ types: ["b", "a", "b"] }), '{"types":["a","b"]}');
  const [prefix, pattern] = [{ prefix: "a" }, { pattern: "a" }];
  assertNotEquals(filterText({ streams: prefix }), filterText({ streams: pattern }));
});

Deno.test("a malformed filter is refused with its cause", () => {
  const cases = [
    [{ types: [] }, /at least one/],
    [{ types: ["a", ""] }, /non-empty/],
    [{ streams: "a" }, /prefix.*pattern/],
    [{ streams: null }, /prefix.*pattern/],
    [{ streams: { prefix: "a", pattern: "b" } }, /prefix.*pattern/],
    [{ streams: { prefix: "a\0" } }, /U\+0000/],
    [{ streams: { pattern: "[a" } }, /never closed/],
    [{ streams: { pattern: "[!]" } }, /never closed/],
    [{ streams: { pattern: "[z-a]" } }, /backwards/],
  ];
  for (const [filter, reason] of cases) assertMatch(filterProblem(filter), reason);
});
