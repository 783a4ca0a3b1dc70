"""A federation across machines, in which the server learns only sums.

site, credentials, checkpoints   what each side keeps on disk
server_app, client_app           the simulation's strategy and client, as Flower apps
contribution, secure_sum, masks  what a client adds to a round's sum, and Flower's SecAgg+
members, transport               how the server's messages reach whoever is connected
server, gateway, node            the processes: SuperLink, nginx and a patient's node
"""
