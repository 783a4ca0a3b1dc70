"""A federation across machines, in which the server learns only sums.

folders, credentials, status     what each side keeps on disk
server_app, coordinator          the strategy as a Flower app, and its cycles
journal, versions                the server's checkpoint, and its shared models
transport                        how the strategy's messages travel
client_app, client               the client as a Flower app, with its checkpoint on disk
holdings, watching               a client's own files, and their changes
contributions                    what a client adds to a sum
secure_sum, masks                Flower's SecAgg+
attendance, polling              who is connected, and waiting for their messages
server, superlink, gateway       the server's processes
connection                       a client's process
"""
