import { EnableTool, Tool } from 'nestjs-mcp-tools';

const string = { type: 'string' };
const needs = (field) => ({ required: [field] });
const contact = {
  $schema: 'https://json-schema.org/draft/2020-12/schema',
  type: 'object',
  $defs: { address: { $anchor: 'addressDef', type: 'object', properties: { street: string, city: string } } },
  properties: {
    name: string,
    address: { $ref: '#/$defs/address' },
    contactMethod: { ...string, enum: ['phone', 'email'] },
    phone: string,
    email: string,
  },
  additionalProperties: false,
  allOf: [{ anyOf: [needs('phone'), needs('email')] }],
  if: { properties: { contactMethod: { const: 'phone' } }, ...needs('contactMethod') },
  then: needs('phone'),
  else: needs('email'),
};

@EnableTool()
export class SchemaTools {
  @Tool({ description: 'Has the keywords of JSON Schema 2020-12', inputSchema: contact })
  json_schema_2020_12_tool(input) {
    return input;
  }
}
