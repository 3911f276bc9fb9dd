const LOCAL_HOST = /^(([\w-]+\.)*localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;

/** Whether only this machine can have a host name, so that DNS rebinding cannot use it. It may end in a port. */
export function isLocalHost(host: string): boolean {
  return LOCAL_HOST.test(host);
}
