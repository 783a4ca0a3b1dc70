import torch
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torch.utils.data import TensorDataset

from stock.task import Net, load_data, train

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config, net = context.run_config, Net()
    parts = [
        p.tensors for r in config["public"].split(",") for p in load_data(f"{config['data']}/{r}")
    ]
    train(net, TensorDataset(*map(torch.cat, zip(*parts, strict=True))), epochs=10, rate=1e-3)

    count = len(config["patients"].split(","))
    rounds = FedAvg(fraction_evaluate=0, min_train_nodes=count, min_available_nodes=count)
    base = rounds.start(grid, ArrayRecord(net.state_dict()), config["rounds"]).arrays
    scoring = FedAvg(fraction_train=0, min_evaluate_nodes=count, min_available_nodes=count)
    mean = scoring.start(grid, base, 1).evaluate_metrics_clientapp[1]["errors"]
    print(f"total errors: {round(mean * count)}", flush=True)
