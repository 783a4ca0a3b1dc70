from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from stock.task import Net, count_errors, load_data, train

app = ClientApp()


def restore(message: Message, context: Context) -> tuple[Net, str]:
    net, config = Net(), context.run_config
    head = context.state["head"].to_torch_state_dict() if "head" in context.state else {}
    net.load_state_dict(message.content["arrays"].to_torch_state_dict() | head)
    return (
        net,
        f"{config['data']}/{config['patients'].split(',')[context.node_config['partition-id']]}",
    )


@app.train()
def fit(message: Message, context: Context) -> Message:
    net, record = restore(message, context)
    data, number = load_data(record)[0], message.content["config"]["server-round"]
    net.head.requires_grad_(number == 1)
    train(net, data, 30 if number == 1 else 5, 1e-3 * 0.8 ** (number - 1))
    context.state["head"] = ArrayRecord(net.head.state_dict(prefix="head."))
    base, metrics = net.base.state_dict(prefix="base."), MetricRecord({"num-examples": len(data)})
    return Message(RecordDict({"arrays": ArrayRecord(base), "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    net, record = restore(message, context)
    metrics = MetricRecord({"num-examples": 1, "errors": count_errors(net, load_data(record)[1])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
