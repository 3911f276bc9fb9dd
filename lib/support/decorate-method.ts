/// <reference types="reflect-metadata" />

/**
 * Applies decorators from an option to a method, in the order listed. Their metadata is put on the class too, since an
 * app's guard may look for its `@Public()` in either place.
 */
export function decorateMethod(
  type: { prototype: object },
  name: string,
  decorators: readonly (MethodDecorator | ClassDecorator)[],
  staysOnMethod: (key: unknown) => boolean = () => false,
): void {
  const { prototype } = type;
  const descriptor = Object.getOwnPropertyDescriptor(prototype, name) as PropertyDescriptor;
  // Reversed, since `Reflect.decorate` starts with the last.
  const decorated = Reflect.decorate(
    [...decorators].reverse() as MethodDecorator[],
    prototype,
    name,
    descriptor,
  );
  Object.defineProperty(prototype, name, decorated);
  const method = decorated.value as object;
  for (const key of Reflect.getOwnMetadataKeys(method) as unknown[])
    if (!staysOnMethod(key)) Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), type);
}
