/** As in package.json. A test holds the two together. */
export const PACKAGE_VERSION = '0.3.0';
