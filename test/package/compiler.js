import { join, resolve } from 'node:path';

/**
 * Gives a function that does what `tsc` does in a folder, and returns what `tsc` would print. Most of a run of `tsc` goes
 * into warming up and into parsing the packages' types, and here that is done once for all runs.
 */
export function createCompiler(ts) {
  const parsed = new Map();

  function parse(name, settings) {
    const text = ts.sys.readFile(name);
    if (text === undefined) return undefined;
    const key = `${name} ${settings.languageVersion} ${settings.impliedNodeFormat}`;
    if (!name.includes('/node_modules/') || parsed.get(key)?.text !== text) {
      const jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
      parsed.set(key, ts.createSourceFile(name, text, { ...settings, jsDocParsingMode }));
    }
    return parsed.get(key);
  }

  return (folder, ...args) => {
    const cwd = resolve(folder);
    const commandLine = ts.parseCommandLine(args);
    const { config, error } = ts.readConfigFile(join(cwd, 'tsconfig.json'), ts.sys.readFile);
    const project = ts.parseJsonConfigFileContent(
      config,
      ts.sys,
      cwd,
      commandLine.options,
      join(cwd, 'tsconfig.json'),
    );
    const host = {
      ...ts.createCompilerHost(project.options),
      getCurrentDirectory: () => cwd,
      getSourceFile: parse,
    };
    const program = ts.createProgram(project.fileNames, project.options, host);
    const problems = [
      error ?? [],
      commandLine.errors,
      project.errors,
      project.options.noCheck ? program.getSyntacticDiagnostics() : ts.getPreEmitDiagnostics(program),
      program.emit().diagnostics,
    ];
    return ts.formatDiagnostics(problems.flat(), host);
  };
}
