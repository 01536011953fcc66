import { assertEquals } from "@std/assert";
import fc from "fast-check";
import { classifySql } from "../../src/core/sql_text.ts";
import { statement } from "../../src/core/statement.ts";
import { forAll } from "./property.ts";

function assertAll(kind, texts) {
  for (const text of texts) assertEquals(classifySql(text), kind, text.slice(0, 80));
}

Deno.test("transaction control is seen however it is dressed", () => {
  assertAll("control", [
    ...["COMMIT", "end", "Rollback to a", "abort", "begin", "start transaction", "savepoint a"],
    ...["release a", "prepare /* */ transaction 'a'", ";commit", "select 1;\ncommit and chain"],
    ...["/* a /* b */ c */ commit", "-- a\rcommit", "select '\\'; commit --'"],
    ...["select a$b$; commit; select a$b$", "select €$b$; commit; select €$b$"],
    "select date'\\'; commit --'",
    `select E'${"a\\'".repeat(100_000)}'; commit`,
  ]);
});

Deno.test("control words in strings, names and comments are not control", () => {
  assertAll("other", [
    ...["select 'a; commit'", 'select "a; commit"', "select E'\\'; commit'", "select 1 -- ; end"],
    ...["select $a$ $$; commit $a$", "select 1 /* /* */ ; commit */", "prepare a as select 1"],
    ...["select case when a then 1 end", "begin_at > 1", "endé = 1", "and a = 1", ""],
  ]);
  assertAll("write", ["do $$ begin perform 1; end $$"]);
});

Deno.test("whatever may write is a write", () => {
  assertAll("write", [
    ...["INSERT into a values (1)", " update a set b = 1", "delete from a", "call a()"],
    ...["with a as (delete from b) select 1", "select 1; truncate a", "select credit(1)"],
    ...["select credit (1)", 'select "Credit"(1)', "select débité(1)", "(select credit(1))"],
  ]);
});

Deno.test("no text in a literal changes the verdict", () => {
  const unit = fc.constantFrom("'", '"', "\\", ";", "commit", "--", "/*", "*/", "$$", "\n", "e");
  forAll(fc.string({ unit }), (text) => {
    const insert = `insert into a values ('${text.replaceAll("'", "''")}')`;
    return classifySql(insert) === "write" && classifySql(`${insert}; end`) === "control";
  });
});

Deno.test("a statement numbers its values and keeps them out of its text", () => {
  for (const value of ["'; --", 2]) {
    assertEquals(statement`a ${value} b ${null}`, { text: "a $1 b $2", values: [value, null] });
  }
});
