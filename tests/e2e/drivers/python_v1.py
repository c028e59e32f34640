"""Drives the client of the Python SDK 1.x."""

from types import SimpleNamespace

from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from google.protobuf.json_format import MessageToDict, ParseDict

from commands import http_client, serve

STREAMS = {
    "SendMessage": ("send_message", types.SendMessageRequest),
    "SendStreamingMessage": ("send_message", types.SendMessageRequest),
    "SubscribeToTask": ("subscribe", types.SubscribeToTaskRequest),
}
CALLS = {
    "GetTask": ("get_task", types.GetTaskRequest),
    "ListTasks": ("list_tasks", types.ListTasksRequest),
    "CancelTask": ("cancel_task", types.CancelTaskRequest),
    "CreateTaskPushNotificationConfig": ("create_task_push_notification_config", types.TaskPushNotificationConfig),
    "GetTaskPushNotificationConfig": ("get_task_push_notification_config", types.GetTaskPushNotificationConfigRequest),
    "ListTaskPushNotificationConfigs": (
        "list_task_push_notification_configs",
        types.ListTaskPushNotificationConfigsRequest,
    ),
    "DeleteTaskPushNotificationConfig": (
        "delete_task_push_notification_config",
        types.DeleteTaskPushNotificationConfigRequest,
    ),
    "GetExtendedAgentCard": ("get_extended_agent_card", types.GetExtendedAgentCardRequest),
}


async def connect(target):
    http = http_client(target)

    def factory(streaming):
        bindings = [target["transport"]]
        return ClientFactory(ClientConfig(streaming, httpx_client=http, supported_protocol_bindings=bindings))

    # Making a factory is what adds A2A-Version to the HTTP client, so it comes before the card.
    unary, streaming = factory(False), factory(True)
    card = await A2ACardResolver(http, target["url"]).get_agent_card()
    return SimpleNamespace(card=card, unary=unary.create(card), streaming=streaming.create(card))


async def perform(session, operation, params):
    if operation == "GetAgentCard":
        yield MessageToDict(session.card)
    elif operation in STREAMS:
        method, request = STREAMS[operation]
        client = session.unary if operation == "SendMessage" else session.streaming
        async for event in getattr(client, method)(ParseDict(params, request())):
            yield MessageToDict(event)
    else:
        method, request = CALLS[operation]
        result = await getattr(session.unary, method)(ParseDict(params, request()))
        yield None if result is None else MessageToDict(result)


serve(connect, perform)
