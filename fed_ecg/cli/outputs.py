from fed_ecg.cli.analyze import check_model_file as check_model_file
