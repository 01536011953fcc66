import { PostgreSqlContainer } from "@testcontainers/postgresql";
import { defaultSettings, password, serverUrl, type Settings } from "./settings.ts";

// Docker publishes on every interface, and testcontainers lets only a subclass say otherwise.
class LoopbackContainer extends PostgreSqlContainer {
  protected override beforeContainerCreated(): Promise<void> {
    this.hostConfig.PortBindings = { "5432/tcp": [{ HostIp: "127.0.0.1", HostPort: "0" }] };
    return Promise.resolve();
  }
}

/** Starts a server in Docker. Should this process die, testcontainers' reaper removes it. */
export async function containerServer(
  image: string,
  settings: Settings = {},
): Promise<AsyncDisposable & { url: string }> {
  const flags = Object.entries({ ...defaultSettings, ...settings })
    .flatMap(([name, value]) => ["-c", `${name}=${value}`]);
  const container = await new LoopbackContainer(image)
    .withDatabase("postgres")
    .withUsername("postgres")
    .withPassword(password)
    .withCommand(["postgres", ...flags])
    .start();
  return {
    url: serverUrl(container.getPort()),
    async [Symbol.asyncDispose]() {
      await container.stop();
    },
  };
}
