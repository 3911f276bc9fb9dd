/* eslint-disable @typescript-eslint/no-require-imports */
// A CommonJS file in both builds: optional peers have to load on demand, and without waiting.
import type * as Transformer from 'class-transformer';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage';
import type * as Validator from 'class-validator';

interface DtoPackages {
  validator: typeof Validator;
  transformer: typeof Transformer;
  /** What `@Type`, `@Expose` and `@Exclude` have said. There is no public way to it. */
  marks: MetadataStorage | undefined;
  /** The class behind `validate`, which is not exported either. */
  Executor: { prototype: unknown } | undefined;
}

function loadDtoPackages(): DtoPackages | undefined {
  try {
    return {
      validator: require('class-validator'),
      transformer: require('class-transformer'),
      marks: loadMarks(),
      Executor: loadExecutor(),
    };
  } catch {
    return undefined;
  }
}

/** Apart from the rest, so that a file that has moved is not taken for a package that is not installed. */
function loadMarks(): MetadataStorage | undefined {
  try {
    return require('class-transformer/cjs/storage').defaultMetadataStorage;
  } catch {
    return undefined;
  }
}

function loadExecutor(): DtoPackages['Executor'] {
  try {
    return require('class-validator/cjs/validation/ValidationExecutor').ValidationExecutor;
  } catch {
    return undefined;
  }
}

/** `@Exclude` has to count in an app without class-validator too. */
function transformerAlone(): Pick<DtoPackages, 'transformer' | 'marks'> | undefined {
  try {
    return { transformer: require('class-transformer'), marks: loadMarks() };
  } catch {
    return undefined;
  }
}

export = Object.assign(loadDtoPackages, { transformerAlone });
