/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds, since schemas are prepared synchronously and cannot wait for `import()`.
import type { Ajv } from 'ajv';
import type { FormatsPlugin } from 'ajv-formats';

type AjvPackages = Record<'Draft7' | 'Ajv2019' | 'Ajv2020', typeof Ajv> & { addFormats: FormatsPlugin };

let packages: AjvPackages | undefined;

/** Loads what only a check by JSON Schema needs. */
function loadAjvPackages(): AjvPackages {
  return (packages ??= {
    Draft7: require('ajv').Ajv,
    Ajv2019: require('ajv/dist/2019.js').Ajv2019,
    Ajv2020: require('ajv/dist/2020.js').Ajv2020,
    addFormats: require('ajv-formats').default,
  });
}

export = loadAjvPackages;
