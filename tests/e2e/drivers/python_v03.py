"""Drives the client of the Python SDK 0.3, and gives its results the 1.0 shapes that the tests read."""

from types import SimpleNamespace

from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory

from commands import http_client, serve

WRAPPERS = {"task": "task", "message": "message", "status-update": "statusUpdate", "artifact-update": "artifactUpdate"}


def dump(model):
    value = model.model_dump(mode="json", exclude_none=True)
    if "status" in value:
        value["status"]["state"] = "TASK_STATE_" + value["status"]["state"].upper().replace("-", "_")
    return value


def dump_event(event):
    if isinstance(event, tuple):
        task, update = event
        event = update or task
    return {WRAPPERS[event.kind]: dump(event)}


def dump_push_config(config):
    # Over REST the SDK turns an absent token into an empty one.
    fields = {name: value for name, value in dump(config.push_notification_config).items() if value}
    return {"taskId": config.task_id, **fields}


async def connect(target):
    http = http_client(target)
    card = await A2ACardResolver(http, target["url"]).get_agent_card()

    def client(streaming):
        config = ClientConfig(streaming, httpx_client=http, supported_transports=[target["transport"]])
        return ClientFactory(config).create(card)

    return SimpleNamespace(card=card, unary=client(False), streaming=client(True))


async def perform(session, operation, params):
    client = session.unary
    match operation:
        case "GetAgentCard":
            yield dump(session.card)
        case "SendMessage" | "SendStreamingMessage":
            client = session.unary if operation == "SendMessage" else session.streaming
            message = types.Message.model_validate({**params["message"], "role": "user"})
            blocking = not params.get("configuration", {}).get("returnImmediately")
            configuration = types.MessageSendConfiguration(blocking=blocking)
            async for event in client.send_message(message, configuration=configuration):
                yield dump_event(event)
        case "SubscribeToTask":
            async for event in session.streaming.resubscribe(types.TaskIdParams(**params)):
                yield dump_event(event)
        case "GetTask":
            yield dump(await client.get_task(types.TaskQueryParams(**params)))
        case "CancelTask":
            yield dump(await client.cancel_task(types.TaskIdParams(**params)))
        case "CreateTaskPushNotificationConfig":
            webhook = types.PushNotificationConfig(id=params["id"], url=params["url"])
            config = types.TaskPushNotificationConfig(task_id=params["taskId"], push_notification_config=webhook)
            yield dump_push_config(await client.set_task_callback(config))
        case "GetTaskPushNotificationConfig":
            ids = {"id": params["taskId"], "push_notification_config_id": params["id"]}
            yield dump_push_config(await client.get_task_callback(types.GetTaskPushNotificationConfigParams(**ids)))
        case "GetExtendedAgentCard":
            yield dump(await client.get_card())
        case _:
            raise NotImplementedError(f"the 0.3 client has no {operation}")


serve(connect, perform)
