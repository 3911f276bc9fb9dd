/** The keys under which Nest's own decorators store what they know. They are the same in Nest 11 and 12. */
export const NEST = {
  guards: '__guards__',
  interceptors: '__interceptors__',
  pipes: '__pipes__',
  filters: '__exceptionFilters__',
  caught: '__filterCatchExceptions__',
  routeArguments: '__routeArguments__',
  parameterTypes: 'design:paramtypes',
  declaredDependencies: 'self:paramtypes',
  propertyDependencies: 'self:properties_metadata',
  scope: 'scope:options',
  host: 'host',
} as const;

/** What a parameter decorator of Nest's stores. Its key is `<type>:<index>`. */
export interface RouteArgument {
  index: number;
  data?: unknown;
  pipes?: unknown[];
  schema?: unknown;
  factory?: (data: unknown, context: unknown) => unknown;
}

export function listAt<Item = unknown>(key: string, target: object): Item[] {
  return (Reflect.getMetadata(key, target) as Item[] | undefined) ?? [];
}
