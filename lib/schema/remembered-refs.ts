import type { Ajv, ErrorObject, FuncKeywordDefinition, ValidateFunction } from 'ajv';
import { forEachSchema } from './json/walk.js';
import { MAX_COLLECTED_ISSUES } from './schema-issues.js';
import type { JsonSchema } from './schema.types.js';

type KeywordCheck = ReturnType<NonNullable<FuncKeywordDefinition['compile']>>;

/** The keywords under which several schemas apply to one value. */
const BRANCHING = ['anyOf', 'oneOf', 'allOf', 'if', 'not', 'dependentSchemas', 'dependencies', 'contains'];
/** The keywords whose meaning depends on what only Ajv's own `$ref` keeps track of. */
const TRACKING = ['unevaluatedProperties', 'unevaluatedItems', '$dynamicRef', '$recursiveRef'];
const ROOT = 'urn:nestjs-mcp-tools:schema';

/**
 * With both branches and references, a schema can come to the same value once for each way there, and the ways
 * multiply with each level. `canRemember` says whether `RememberedRefs` may stand in for Ajv's `$ref`.
 */
export function readRefs(json: JsonSchema): { mayRevisit: boolean; canRemember: boolean } {
  let hasRefs = false;
  let hasBranches = false;
  let needsAjv = false;
  forEachSchema(json, (node) => {
    const { $ref, $id } = node;
    hasRefs ||= ($ref ?? node.$dynamicRef ?? node.$recursiveRef) !== undefined;
    hasBranches ||= BRANCHING.some((keyword) => keyword in node);
    needsAjv ||=
      TRACKING.some((keyword) => keyword in node) ||
      ($id !== undefined && node !== json) ||
      (typeof $ref === 'string' && !/^#(\/|$)/.test($ref));
  });
  const mayRevisit = hasRefs && hasBranches;
  return { mayRevisit, canRemember: hasRefs && !needsAjv };
}

/** A `$ref` that checks each object once against each target, so that a recursive union costs what its value does. */
export class RememberedRefs {
  private readonly targets = new Map<string, ValidateFunction | undefined>();
  private readonly verdicts = new Map<string, Map<unknown, ErrorObject[]>>();
  private visits = 0;

  constructor(
    private readonly ajv: Ajv,
    private readonly mayRevisit: boolean,
  ) {
    ajv.removeKeyword('$ref').addKeyword({
      keyword: '$ref',
      schemaType: 'string',
      before: 'type',
      compile: (reference: string) => this.keywordFor(reference),
    });
  }

  /** Pauses before each target, so that a schema with many definitions can be compiled in steps. */
  *compile(json: JsonSchema): Generator<undefined, ValidateFunction> {
    this.ajv.addSchema({ ...json, $id: ROOT });
    const root = this.ajv.getSchema(ROOT) as ValidateFunction;
    // Compiling a target may add more, which this loop then comes to.
    for (const reference of this.targets.keys()) {
      yield;
      const target = /^#\/?$/.test(reference) ? root : this.ajv.getSchema(ROOT + reference);
      if (!target) throw new Error(`can't resolve reference ${reference}`);
      this.targets.set(reference, target as ValidateFunction);
    }
    return root;
  }

  forget(): void {
    this.verdicts.clear();
  }

  private keywordFor(reference: string): KeywordCheck {
    this.targets.set(reference, this.targets.get(reference));
    const check: KeywordCheck = (value: unknown, place) => {
      const errors = this.errorsOf(reference, value, place);
      // A copy, since Ajv adds to the list that it is given.
      if (errors.length > 0) check.errors = [...errors];
      return errors.length === 0;
    };
    return check;
  }

  private errorsOf(reference: string, value: unknown, place: Parameters<KeywordCheck>[1]): ErrorObject[] {
    const isContainer = typeof value === 'object' && value !== null;
    const visit = isContainer ? ++this.visits : undefined;
    const known = this.verdicts.get(reference)?.get(value);
    if (known) return known;

    const target = this.targets.get(reference) as ValidateFunction;
    // Each branch reports the errors of the levels below it again, so they too would multiply.
    const errors = target(value, place) ? [] : [...new Set(target.errors)].slice(0, MAX_COLLECTED_ISSUES);
    // A value that led to no further reference is cheaper to check again than to remember.
    if (this.mayRevisit && isContainer && visit !== this.visits)
      this.verdicts.set(reference, (this.verdicts.get(reference) ?? new Map()).set(value, errors));
    return errors;
  }
}
