import type { FormProps } from '@rjsf/core';
import {
  ariaDescribedByIds,
  type ArrayFieldItemTemplateProps,
  type ArrayFieldTemplateProps,
  descriptionId,
  errorId,
  type FieldProps,
  type FieldTemplateProps,
  type ObjectFieldTemplateProps,
} from '@rjsf/utils';
import { type ComponentType, type ReactNode, useContext, useState } from 'react';
import { parseJson } from '../../lib/support/json.js';
import { isLongInteger } from '../../lib/support/long-integers.js';
import { FieldErrors } from './field-errors.js';

function FieldTemplate({
  id,
  fieldPathId: { path },
  schema,
  required,
  children,
}: FieldTemplateProps): ReactNode {
  const errors = useContext(FieldErrors).get(path.join('.'));
  const last = path.at(-1);
  if (last === undefined) return children;
  const name =
    typeof last === 'number' ? (
      `${path.at(-2)} ${last + 1}`
    ) : (
      <>
        <code>{last}</code> {required && <span className="quiet">required</span>}
      </>
    );
  const description = schema.description && (
    <p id={descriptionId(id)} className="quiet hint">
      {schema.description}
    </p>
  );
  const error = errors && (
    <p id={errorId(id)} className="field-error">
      {errors.join(' ')}
    </p>
  );
  return schema.type === 'object' || schema.type === 'array' ? (
    <fieldset>
      <legend>{name}</legend>
      {description}
      {error}
      {children}
    </fieldset>
  ) : (
    <div className={errors ? 'field invalid' : 'field'}>
      <label htmlFor={id}>{name}</label>
      {children}
      {error}
      {description}
    </div>
  );
}

function ObjectFieldTemplate({ properties }: ObjectFieldTemplateProps): ReactNode {
  return <div className="stack">{properties.map(({ content }) => content)}</div>;
}

function ArrayFieldTemplate({ items, onAddClick, fieldPathId }: ArrayFieldTemplateProps): ReactNode {
  return (
    <div className="stack">
      {items}
      <button
        type="button"
        className="small"
        onClick={onAddClick}
        aria-label={`Add to ${fieldPathId.path.at(-1)}`}
      >
        Add
      </button>
    </div>
  );
}

function ArrayFieldItemTemplate({ children, index, buttonsProps }: ArrayFieldItemTemplateProps): ReactNode {
  return (
    <div className="item">
      {children}
      <button
        type="button"
        className="small"
        onClick={buttonsProps.onRemoveItem}
        aria-label={`Remove item ${index + 1}`}
      >
        Remove
      </button>
    </div>
  );
}

/** Text that is no JSON is sent as a string, which is what most unions take. */
function JsonField({ fieldPathId: { $id, path }, formData, uiSchema, onChange }: FieldProps): ReactNode {
  const valueOf = (typed: string): unknown => {
    const parsed = parseJson(typed);
    return parsed === undefined ? typed || undefined : parsed;
  };
  const [text, setText] = useState(
    () => (valueOf(String(formData)) === formData ? String(formData) : JSON.stringify(formData)) ?? '',
  );
  const isBrokenJson = /^\s*[[{]/.test(text) && parseJson(text) === undefined;
  return (
    <>
      <textarea
        id={$id}
        rows={1}
        spellCheck={false}
        placeholder={uiSchema?.['ui:placeholder']}
        aria-describedby={ariaDescribedByIds($id)}
        value={text}
        onChange={({ target }) => (setText(target.value), onChange(valueOf(target.value), path))}
      />
      {isBrokenJson && (
        <p className="field-error">This is not valid JSON yet, so it would be sent as a string.</p>
      )}
    </>
  );
}

/** The form library's own would round a long integer. This one sends its digits as text. */
function NumberField(props: FieldProps): ReactNode {
  const { formData, onChange, registry } = props;
  const TextField = registry.fields.StringField as ComponentType<FieldProps>;
  const valueOf = (typed?: string): unknown =>
    isLongInteger(typed) ? typed : typed ? Number(typed) : undefined;
  const [text, setText] = useState<string>();
  return (
    <TextField
      {...props}
      formData={valueOf(text) === formData ? text : formData}
      onChange={(typed: string | undefined, path) => (setText(typed), onChange(valueOf(typed), path))}
    />
  );
}

/** How the form library draws each part. */
export const LOOK: Pick<FormProps, 'templates' | 'fields'> = {
  templates: { FieldTemplate, ObjectFieldTemplate, ArrayFieldTemplate, ArrayFieldItemTemplate },
  fields: { json: JsonField, NumberField },
};
