"""A federation across machines, in which the server learns only sums.

folders, credentials, status     what each side keeps on disk
server_app, transport            the strategy as a Flower app, and how its messages travel
client_app, client               the client as a Flower app, with its checkpoint on disk
secure_sum, masks                what a client adds to a round's sum, and Flower's SecAgg+
attendance, polling              who is connected, and waiting for their messages
server, superlink, gateway       the server's processes
connection                       a client's process
"""
