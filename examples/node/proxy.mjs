// A proxy of your own for two replicas of an agent. Run it in examples/.
import { serve } from "@hono/node-server";
import { gateway } from "agentwicket/fetch";

const proxy = gateway({
  config: "proxy.yaml",
  send(request, replica) {
    console.log(request.method, "to", replica.name);
    return fetch(request);
  },
});

serve({ fetch: proxy, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 8080) });
