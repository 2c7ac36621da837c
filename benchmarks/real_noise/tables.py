def show(results):
    print(
        results.drop(columns="seed")
        .groupby(["data", "labels", "holdout", "method"], sort=False)
        .mean()
        .mul(100)
        .round(1)
        .to_string()
    )
