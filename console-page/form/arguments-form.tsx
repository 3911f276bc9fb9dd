// The package's index also loads a helper for tests, which needs Ajv.
import Form from '@rjsf/core/lib/components/Form.js';
import type { ValidatorType } from '@rjsf/utils';
import { type ReactNode, useMemo } from 'react';
import type { JsonSchema } from '../../lib/schema/schema.types.js';
import type { JsonObject } from '../../lib/support/json.js';
import { argumentsIn, type Draft } from './draft.js';
import { FieldErrors, fieldErrorsIn } from './field-errors.js';
import { fits, layoutOf, withoutEmptyGroups } from './form-layout.js';
import { LOOK } from './templates.js';

/** The layout has no rules and no unions, so the form library has nothing to validate. */
const NO_VALIDATOR: ValidatorType = {
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  rawValidation: () => ({}),
  isValid: () => true,
};
/** Only what the user has entered is sent. */
const NO_DEFAULTS = { emptyObjectFields: 'skipDefaults', constAsDefaults: 'never' } as const;

interface Props {
  /** Goes before the ids of its fields. */
  readonly id: string;
  readonly heading?: ReactNode;
  readonly schema: JsonSchema;
  readonly draft: Draft;
  /** The app's answer to the last try. What it says of a field is shown beside that. */
  readonly error?: string;
  onChange(draft: Draft): void;
  onSubmit(): void;
  /** The buttons. */
  readonly children: ReactNode;
}

export function ArgumentsForm({
  id,
  heading,
  schema,
  draft,
  error,
  onChange,
  onSubmit,
  children,
}: Props): ReactNode {
  const layout = useMemo(() => layoutOf(schema), [schema]);
  const errors = useMemo(() => fieldErrorsIn(error, layout), [error, layout]);
  const args = argumentsIn(draft);
  // The app may have restarted with another schema since the form was filled in.
  const isJson = draft.text !== undefined || !layout.fields || !fits(draft.value, layout);
  const text = draft.text ?? JSON.stringify(args, null, 2);
  const canBeForm = !isJson || (args !== undefined && layout.fields !== undefined && fits(args, layout));

  return (
    <form
      noValidate
      className="stack"
      onSubmit={(event) => (event.preventDefault(), onSubmit())}
      onKeyDown={({ key, ctrlKey, metaKey }) => key === 'Enter' && (ctrlKey || metaKey) && onSubmit()}
    >
      <div className="row">
        {heading}
        <div className="switch last" role="group" aria-label="How to enter it">
          <button
            type="button"
            aria-pressed={!isJson}
            disabled={!canBeForm}
            title={canBeForm ? undefined : 'The form cannot hold this value.'}
            onClick={() => onChange({ value: args! })}
          >
            Form
          </button>
          <button type="button" aria-pressed={isJson} onClick={() => onChange({ ...draft, text })}>
            JSON
          </button>
        </div>
      </div>
      {isJson ? (
        <div className={args ? 'field' : 'field invalid'}>
          <textarea
            aria-label="Arguments as JSON"
            aria-invalid={!args}
            rows={6}
            spellCheck={false}
            value={text}
            onChange={({ target }) => onChange({ ...draft, text: target.value })}
          />
          {!args && <p className="field-error">This is not a JSON object yet.</p>}
        </div>
      ) : layout.fields!.size === 0 ? (
        <p className="quiet">It declares no arguments.</p>
      ) : (
        <FieldErrors value={errors}>
          <Form
            {...LOOK}
            tagName="div"
            idPrefix={id}
            idSeparator="/"
            schema={layout.schema}
            uiSchema={layout.ui}
            validator={NO_VALIDATOR}
            experimental_defaultFormStateBehavior={NO_DEFAULTS}
            formData={draft.value}
            onChange={({ formData }) =>
              onChange({ value: withoutEmptyGroups((formData ?? {}) as JsonObject, layout) })
            }
          >
            <></>
          </Form>
        </FieldErrors>
      )}
      <div className="row">{children}</div>
    </form>
  );
}
