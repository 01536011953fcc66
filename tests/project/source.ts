import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import ts from "typescript";

const root = new URL("../../", import.meta.url);

/** A parsed file, by its path from the project's root. */
export function parse(path: string, text = readFileSync(new URL(path, root), "utf8")) {
  return ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true);
}

/** Every TypeScript file under a folder. */
export function filesIn(folder: string): ts.SourceFile[] {
  return readdirSync(new URL(folder, root), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => parse(`${folder}/${name.replaceAll("\\", "/")}`));
}

/** Every node of a file. Comments and the insides of strings are not nodes. */
export function nodesOf(file: ts.SourceFile): ts.Node[] {
  const nodes: ts.Node[] = [];
  file.forEachChild(function visit(node) {
    nodes.push(node);
    node.forEachChild(visit);
  });
  return nodes;
}

/** "path:line text" for each node that breaks a rule. */
export function offences(files: ts.SourceFile[], breaks: (node: ts.Node) => boolean): string[] {
  return files.flatMap((file) =>
    nodesOf(file).filter(breaks).map((node) => {
      const { line } = file.getLineAndCharacterOfPosition(node.getStart());
      return `${file.fileName}:${line + 1} ${node.getText().split("\n")[0]}`;
    })
  );
}

/** Whether a node names one of these globals, and not a property that is called the same. */
export function isGlobal(node: ts.Node, names: string[]): boolean {
  if (!ts.isIdentifier(node) || !names.includes(node.text)) return false;
  const parent = node.parent as ts.Node & { name?: ts.Node };
  if (parent.name !== node || ts.isShorthandPropertyAssignment(parent)) return true;
  return ts.isPropertyAccessExpression(parent) && parent.expression.getText() === "globalThis";
}

/** What a file imports: packages by name, and files by their path from the root. */
export function importsOf(file: ts.SourceFile): { target: string; typeOnly: boolean }[] {
  const found = (specifier: ts.Node, typeOnly: boolean) => {
    const name = ts.isStringLiteralLike(specifier) ? specifier.text : specifier.getText();
    const target = name.startsWith(".") ? posix.join(file.fileName, "..", name) : name;
    return [{ target, typeOnly }];
  };
  return nodesOf(file).flatMap((node) => {
    if (ts.isImportDeclaration(node)) {
      return found(node.moduleSpecifier, node.importClause?.isTypeOnly ?? false);
    }
    if (ts.isExportDeclaration(node) && node.moduleSpecifier) {
      return found(node.moduleSpecifier, node.isTypeOnly);
    }
    if (ts.isLiteralTypeNode(node) && ts.isImportTypeNode(node.parent)) {
      return node.parent.argument === node ? found(node.literal, true) : [];
    }
    if (ts.isCallExpression(node) && node.expression.kind === ts.SyntaxKind.ImportKeyword) {
      return found(node.arguments[0], false);
    }
    return [];
  });
}
