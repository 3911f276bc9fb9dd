// Compares the public types of the build with test/api.txt: each entry point's exports, and every type of
// ours that they mention. `--update` rewrites the file.
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import ts from 'typescript';

const SNAPSHOT = 'test/api.txt';
const entries = Object.entries(JSON.parse(readFileSync('package.json', 'utf8')).exports).filter(
  ([, target]) => target.import,
);
const program = ts.createProgram(
  entries.map(([, target]) => target.import.types),
  { module: ts.ModuleKind.NodeNext },
);
const checker = program.getTypeChecker();
const printer = ts.createPrinter({ removeComments: true });
const declarations = new Set();

function collect(symbol) {
  const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  for (const declaration of target?.declarations ?? []) {
    const statement = ts.isVariableDeclaration(declaration) ? declaration.parent.parent : declaration;
    const isOurs = resolve(statement.getSourceFile().fileName).startsWith(resolve('dist'));
    if (!isOurs || !statement.parent || !ts.isSourceFile(statement.parent) || declarations.has(statement))
      continue;
    declarations.add(statement);
    const visit = (node) =>
      void (ts.isIdentifier(node)
        ? collect(checker.getSymbolAtLocation(node))
        : ts.forEachChild(node, visit));
    visit(statement);
  }
}

const exported = entries.map(([path, target]) => {
  const symbols = checker.getExportsOfModule(
    checker.getSymbolAtLocation(program.getSourceFile(target.import.types)),
  );
  symbols.forEach(collect);
  return [
    `nestjs-mcp-tools${path.slice(1)} exports:`,
    ...symbols.map(({ name }) => `    ${name}`).sort(),
  ].join('\n');
});
const printed = [...declarations].map((statement) =>
  printer
    .printNode(ts.EmitHint.Unspecified, statement, statement.getSourceFile())
    .replace(/^(export )?(declare )?/, '')
    .replace(/^ +private (?!constructor).*\n/gm, ''),
);
const current = `${[...exported, ...printed.sort()].join('\n\n')}\n`;

if (process.argv.includes('--update')) writeFileSync(SNAPSHOT, current);
else if (readFileSync(SNAPSHOT, 'utf8') === current) console.log('The public API is unchanged.');
else {
  spawnSync('diff', ['-u', SNAPSHOT, '-'], { input: current, stdio: ['pipe', 'inherit', 'inherit'] });
  console.error(
    'The public API has changed. If no program can break by it, run: npm run check:api -- --update',
  );
  process.exitCode = 1;
}
