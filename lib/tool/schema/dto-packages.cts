/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds: optional peers have to load on demand, and without waiting.
import type * as Transformer from 'class-transformer';
import type * as Validator from 'class-validator';

function loadDtoPackages(): { validator: typeof Validator; transformer: typeof Transformer } | undefined {
  try {
    return { validator: require('class-validator'), transformer: require('class-transformer') };
  } catch {
    return undefined;
  }
}

export = loadDtoPackages;
